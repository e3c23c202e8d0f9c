"""Save Matplotlib figures as files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from seqloom.errors import SeqloomError, warn
from seqloom.files import StrPath, check_not_input, check_writable, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf")
_MISSING_GLYPH_PATTERN = r"Glyph \d+ .*missing from|Matplotlib currently does not support"


def validate_figure_path(path: StrPath, *inputs: object) -> None:
    """Raise unless `path` is writable, has an image suffix and is not a file in `inputs`."""
    check_not_input(path, *inputs)
    check_writable(path)
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise SeqloomError(f"Cannot draw {path}: its suffix must be one of {', '.join(_SUFFIXES)}.")


def save_figure(figure: Figure, path: StrPath) -> None:
    """Save `figure` as PNG, SVG or PDF, according to the suffix of `path`."""
    import matplotlib

    validate_figure_path(path)
    file_format = Path(path).suffix.lower()[1:]
    svg_text_context = matplotlib.rc_context({"svg.fonttype": "none"})
    with (
        svg_text_context,
        capture_glyph_warnings() as glyph_warnings,
        write_atomically(path) as file,
    ):
        figure.savefig(file, format=file_format, dpi=130)
    if glyph_warnings and file_format != "svg":
        warn(f"The font lacks some characters in {path}. Save as .svg to use a browser's fonts.")


@contextmanager
def capture_glyph_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collect the warning that Matplotlib issues for each character that its font lacks."""
    with warnings.catch_warnings(record=True) as glyph_warnings:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", _MISSING_GLYPH_PATTERN)
        yield glyph_warnings
