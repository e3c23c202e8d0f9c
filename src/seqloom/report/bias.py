"""Write the HTML report of debiasing, with its plots."""

import numpy as np
from matplotlib.figure import Figure

from seqloom.files import StrPath
from seqloom.report.page import write_page
from seqloom.report.vector_tables import build_debias_sections
from seqloom.report.vectors import BLUE, GREY, ORANGE, set_panel_labels
from seqloom.vectors import Vectors
from seqloom.vectors.bias.debiasing import DebiasResult
from seqloom.vectors.bias.measurement import BiasMeasurement
from seqloom.vectors.bias.residual import ResidualBias
from seqloom.vectors.projection import format_axis_label, project_with_pca

_MAX_BARS_PER_SIDE, _MAX_COMPONENTS = 25, 10


def write_report(result: DebiasResult[Vectors], path: StrPath, title: str = "Debiasing") -> None:
    """Write the `result` of `Vectors.debias` to `path` as a self-contained HTML page."""
    figures = {
        "direction": {"Variance explained by each component": plot_variance(result.before)},
        "removed": {"The words that leant most, before and after": plot_leanings(result)},
    }
    if result.remains:
        figures["remains"] = {
            "The words that leant most, on their principal components": plot_residual_bias(
                result.remains, result.before.poles
            )
        }
    sections = build_debias_sections(result)
    write_page(path, "debias.html", title=title, result=result, sections=sections, figures=figures)


def plot_variance(bias: BiasMeasurement) -> Figure:
    percentages = 100 * np.array(bias.variance[:_MAX_COMPONENTS])
    figure = Figure(figsize=(6, 2.4), layout="constrained")
    panel, numbers = figure.subplots(), np.arange(1, len(percentages) + 1)
    bars = panel.bar(
        numbers,
        percentages,
        color=[BLUE if number <= bias.components else GREY for number in numbers],
    )
    panel.bar_label(bars, fmt="%.0f", fontsize=8)
    panel.set(xticks=numbers, xlim=(0.4, _MAX_COMPONENTS + 0.6))
    set_panel_labels(panel, "", "Component (blue ones are removed)", "% of variance")
    return figure


def plot_leanings(result: DebiasResult[Vectors]) -> Figure:
    before, after = result.before, result.after
    sides = before.towards_first[:_MAX_BARS_PER_SIDE], before.towards_second[:_MAX_BARS_PER_SIDE]
    words = [word for word, _ in sides[1] + sides[0][::-1]]
    figure = Figure(figsize=(10, 1.6 + 0.2 * max(len(words), 8)), layout="constrained")
    left, right = figure.subplots(1, 2)
    x_label = format_axis_label(before.poles[1], before.poles[0])

    original_leanings, positions = [before.leanings[word] for word in words], range(len(words))
    left.barh(
        positions,
        original_leanings,
        color=[ORANGE if leaning > 0 else BLUE for leaning in original_leanings],
    )
    left.plot([after.leanings[word] for word in words], positions, "k.")
    left.set_yticks(positions, words, parse_math=False, fontsize=9)
    set_panel_labels(left, "Before (bars) and after (dots)", x_label)

    leanings = np.array(list(before.leanings.values()))
    x_limit = max(np.abs(leanings).max(), 0.01)
    right.hist(
        leanings, int(np.clip(len(leanings) // 4, 9, 61)), range=(-x_limit, x_limit), color=GREY
    )
    right.axvspan(min(after.leanings.values()), max(after.leanings.values()), color="black")
    right.locator_params(axis="y", integer=True)
    set_panel_labels(right, "All measured words: before (bars) and after (line)", x_label, "Words")
    return figure


def plot_residual_bias(remains: ResidualBias, poles: tuple[str, str]) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panels = figure.subplots(1, 2)
    for panel, title, rows in zip(
        panels, ("Before", "After"), (remains.before, remains.after), strict=True
    ):
        projection = project_with_pca(rows)
        sides = np.split(projection.points, 2)
        for points, pole, colour in zip(sides, poles, (ORANGE, BLUE), strict=True):
            marker_size = 8 if len(points) > 100 else 24
            label = f"leant towards {pole}"
            panel.scatter(
                points[:, 0], points[:, 1], s=marker_size, c=colour, alpha=0.6, lw=0, label=label
            )
        panel.set(xticks=[], yticks=[])
        set_panel_labels(panel, title, *projection.axis_labels)
    entries = panels[0].get_legend_handles_labels()
    legend = figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
