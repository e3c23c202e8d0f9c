"""Render self-contained HTML pages. Each extends templates/page.html and escapes all text."""

import base64
import hashlib
import io
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from seqloom.files import StrPath, check_report_path, write_atomically
from seqloom.report.pictures import capture_glyph_warnings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_page(path: StrPath, template: str, script: str | None = None, **values: Any) -> None:
    check_report_path(path)
    page = render_page(template, script, **values)
    with write_atomically(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))


def render_page(template: str, script: str | None = None, **values: Any) -> str:
    """Render `template`. `script` names the only JavaScript file that the page may run."""
    loader = PackageLoader("seqloom.report")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["picture"] = _encode_figure
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    script_names = ["drawing.js", script] if script else []
    code = "".join(loader.get_source(environment, name)[0] for name in script_names).replace(
        "\r\n", "\n"
    )
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return environment.get_template(template).render(code=Markup(code), digest=digest, **values)


def encode_pixels(values: np.ndarray) -> str:
    """Encode `values` in the range 0 to 255 as base64, for a page's script to draw."""
    return base64.b64encode(values.astype(np.uint8).tobytes()).decode()


def encode_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _encode_figure(figure: Figure) -> str:
    """Return a data URL of an SVG with text elements, so that the browser's fonts draw them."""
    import matplotlib

    buffer = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "seqloom"}),
        capture_glyph_warnings(),
    ):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return encode_data_url(buffer.getvalue(), "image/svg+xml")
