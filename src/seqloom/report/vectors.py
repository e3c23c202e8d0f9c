"""Plot word vectors in two dimensions."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from seqloom import limits
from seqloom.errors import SeqloomError, check_range, warn
from seqloom.report.pictures import capture_glyph_warnings
from seqloom.vectors import Vectors
from seqloom.vectors.matrices import Array
from seqloom.vectors.projection import ProjectionMethod, project_words
from seqloom.vectors.vocabulary import validate_words

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#8a93a3"

_LABEL_FONT_SIZE, _MIN_LABEL_GAP, _MAX_LABELS = 8, 3, 400
_DIRECTIONS = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (-1, 1), (1, -1)]
_OFFSETS = [(gap, direction) for gap in (_MIN_LABEL_GAP, 12, 22, 32) for direction in _DIRECTIONS]
_LABEL_BACKGROUND = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0}
_CONNECTOR_STYLE = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 2}


def plot_words(
    vectors: Vectors,
    words: Sequence[str] | Mapping[str, Sequence[str]] = (),
    *,
    arrows: Sequence[Sequence[str]] = (),
    method: ProjectionMethod = "pca",
    axes: Sequence[Sequence[str]] | None = None,
    seed: int = 0,
    title: str = "",
) -> Figure:
    """Plot `words`, which may be a mapping of group names to words, with one colour per group.

    Args:
        arrows: Further word pairs to plot, each with an arrow from the first word to the second.
        method: The projection, pca or tsne.
        axes: Two word pairs whose offsets are the x and y axes, instead of `method`.
    """
    groups = words if isinstance(words, Mapping) else {"": words}
    pairs = [validate_words(pair) for pair in arrows]
    if any(len(pair) != 2 for pair in pairs):
        raise SeqloomError("Each item of arrows must have two words: its start and its end.")
    plotted_words = list(
        dict.fromkeys(
            word for group in [*groups.values(), *pairs] for word in validate_words(group)
        )
    )
    check_range("The number of words in a plot", len(plotted_words), 1, limits.MAX_PLOTTED_WORDS)
    projection = project_words(vectors, plotted_words, method, axes, seed)
    points = dict(zip(plotted_words, projection.points, strict=True))
    if pairs and method == "tsne":
        warn("t-SNE keeps only neighbourhoods, so parallel offsets need not look parallel.")

    figure = Figure(figsize=(10, 7.5), layout="constrained")
    panel = figure.subplots()
    panel.plot(*projection.points.T, "o", markersize=3.5, color=BLUE if "" in groups else GREY)
    if named_groups := {name: group for name, group in groups.items() if name and len(group)}:
        handles = [
            panel.plot(*np.transpose([points[word] for word in group]), "o", markersize=4.5)[0]
            for group in named_groups.values()
        ]
        legend = figure.legend(
            handles, list(named_groups), loc="outside right upper", frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    for start, end in pairs:
        style = {"arrowstyle": "-|>", "color": GREY if named_groups else ORANGE, "alpha": 0.7}
        panel.annotate("", points[end], points[start], arrowprops=style, zorder=1)
    if axes is not None:
        panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        panel.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    elif method == "tsne":
        panel.set(xticks=[], yticks=[])
    set_panel_labels(panel, title, *projection.axis_labels)
    panel.margins(0.08)
    label_points(panel, plotted_words, projection.points)
    return figure


def set_panel_labels(panel: Axes, title: str, x_label: str = "", y_label: str = "") -> None:
    """Set the title and axis labels as plain text, since Matplotlib parses $ as mathtext."""
    panel.set_title(title, parse_math=False)
    panel.set_xlabel(x_label, parse_math=False)
    panel.set_ylabel(y_label, parse_math=False)
    panel.spines[["top", "right"]].set_visible(False)


def label_points(panel: Axes, words: Sequence[str], points: Array) -> None:
    """Label `points` with `words` at the first free offset, and skip overlapping labels."""
    figure = cast(Figure, panel.figure)
    word_count, words, points = len(words), words[:_MAX_LABELS], points[:_MAX_LABELS]
    font = FontProperties(size=_LABEL_FONT_SIZE)
    with capture_glyph_warnings():
        widths = [
            text_to_path.get_text_width_height_descent(word, font, False)[0] + 1 for word in words
        ]
        figure.draw_without_rendering()  # computes the layout, which fixes the point positions
    positions = panel.transData.transform(points) * 72 / figure.dpi
    occupied_boxes = np.hstack([positions - 1.5, positions + 1.5])  # left, bottom, right, top
    height, unlabelled_count = 1.1 * _LABEL_FONT_SIZE, word_count - len(words)
    for word, width, point, position in zip(words, widths, points, positions, strict=True):
        for gap, (x, y) in _OFFSETS:
            corner = np.array(
                [x * (gap + width / 2) - width / 2, y * (gap + height / 2) - height / 2]
            )
            box = np.concatenate([position + corner, position + corner + (width, height)])
            if (
                not ((box[:2] < occupied_boxes[:, 2:]) & (box[2:] > occupied_boxes[:, :2]))
                .all(axis=1)
                .any()
            ):
                occupied_boxes = np.vstack([occupied_boxes, box])
                panel.annotate(
                    word,
                    point,
                    corner + np.array([(1 - x) * width / 2, height / 2]),
                    textcoords="offset points",
                    ha=("right", "center", "left")[x + 1],
                    va="center",
                    fontsize=_LABEL_FONT_SIZE,
                    parse_math=False,
                    in_layout=False,
                    bbox=_LABEL_BACKGROUND,
                    arrowprops=_CONNECTOR_STYLE if gap > _MIN_LABEL_GAP else None,
                )
                break
        else:
            unlabelled_count += 1
    if unlabelled_count:
        note = f"{unlabelled_count:,} of {word_count:,} words are unlabelled to avoid overlap"
        panel.text(1, 0.005, note, transform=panel.transAxes, ha="right", va="bottom", color=GREY)
