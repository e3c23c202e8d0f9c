"""Draw attention heat maps in the terminal and as images."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from seqloom.errors import SeqloomError
from seqloom.files import StrPath
from seqloom.progress import escape_controls
from seqloom.report.pictures import save_figure

if TYPE_CHECKING:
    from seqloom.inference.generator import Prediction

_SHADES = " ·░▒▓█"
_INCHES_PER_CELL = 0.22


def _extract_attention(prediction: Prediction) -> tuple[NDArray[np.float32], list[str], list[str]]:
    """Return the output tokens' weights [T, S], and the labels of their rows and columns."""
    if prediction.attention is None:
        raise SeqloomError("This prediction has no attention weights; search with attention=True.")
    row_labels, column_labels = prediction.tokens, [*prediction.source_tokens, "¶"]
    return (
        prediction.attention[: len(row_labels)],
        row_labels,
        [label.replace("\t", "⇥") for label in column_labels],
    )


def format_heat_map(prediction: Prediction) -> Text:
    """Return the heat map as block characters, which are legible without colour."""
    weights, row_labels, column_labels = _extract_attention(prediction)
    row_labels, column_labels = (
        list(map(escape_controls, row_labels)),
        list(map(escape_controls, column_labels)),
    )
    margin = max(map(cell_len, row_labels), default=0) + 3
    widths = [max(2, cell_len(label) + 1) for label in column_labels]
    text = Text(
        " " * margin + "".join(map(set_cell_size, column_labels, widths, strict=True)) + "\n"
    )
    for label, row in zip(row_labels, weights, strict=True):
        shades = np.rint(np.sqrt(row) * (len(_SHADES) - 1)).astype(int)
        text.append(set_cell_size(f"  {label}", margin))
        cells = (_SHADES[shade] * width for shade, width in zip(shades, widths, strict=True))
        text.append("".join(cells), "cyan")
        text.append("\n")
    return text


def save_heat_map(prediction: Prediction, path: StrPath) -> None:
    """Save the attention weights of `prediction` as a .png, .svg or .pdf file."""
    from matplotlib.figure import Figure  # slow to import

    weights, row_labels, column_labels = _extract_attention(prediction)
    figure_size = (
        2 + _INCHES_PER_CELL * len(column_labels),
        1.2 + _INCHES_PER_CELL * len(row_labels),
    )
    figure = Figure(figsize=figure_size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    rotation = 90 if max(map(len, column_labels)) > 2 else 0
    axes.set_xticks(range(len(column_labels)), column_labels, rotation=rotation, parse_math=False)
    axes.set_yticks(range(len(row_labels)), row_labels, parse_math=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_title("Input", fontsize="medium")
    axes.set_ylabel("Output")
    figure.colorbar(image, label="Attention weight", fraction=0.04)
    save_figure(figure, path)
