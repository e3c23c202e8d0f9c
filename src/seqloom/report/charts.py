"""Plot the results of an evaluation and of a diagnosis."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqloom.evaluation.analysis import LengthBucket
from seqloom.evaluation.diagnosis.results import Sweep
from seqloom.evaluation.results import METRIC_LABELS, Evaluation
from seqloom.model_directory import ValidationRecord

_PANEL_INCHES = 3.7, 2.9
_MAX_LABELS, _MAX_LABEL_LENGTH = 40, 20


def create_panels(panel_count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with `panel_count` panels in one row."""
    width, height = _PANEL_INCHES
    figure = Figure(figsize=(panel_count * width + 0.6, height), layout="constrained")
    panels = list(figure.subplots(1, panel_count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.9")
        axes.set_axisbelow(True)
    return figure, panels


def plot_sweep(sweep: Sweep) -> Figure:
    figure, panels = create_panels(3)
    beams = sorted({trial.beam for trial in sweep.trials})
    axis_labels = {
        "score": METRIC_LABELS[sweep.metric],
        "length_ratio": "length ratio",
        "seconds": "seconds",
    }
    for axes, (name, label) in zip(panels, axis_labels.items(), strict=True):
        for alpha in sorted({trial.alpha for trial in sweep.trials}):
            trials = [trial for trial in sweep.trials if trial.alpha == alpha or trial.beam == 1]
            values = [getattr(trial, name) for trial in trials]
            axes.plot(
                [trial.beam for trial in trials], values, "o-", ms=4, label=f"alpha {alpha:g}"
            )
        best = sweep.recommended
        axes.plot(best.beam, getattr(best, name), "ko", ms=11, mfc="none", label="recommended")
        axes.set(xscale="log", xlabel="beam", ylabel=label)
        axes.set_xticks(beams, list(map(str, beams)))
        axes.minorticks_off()
    panels[-1].set_ylim(bottom=0)
    panels[-1].legend(frameon=False, fontsize="small")
    return figure


def plot_length_scores(buckets: Sequence[LengthBucket], metric: str) -> Figure:
    figure, (axes,) = create_panels(1)
    bars = axes.bar(
        [bucket.label for bucket in buckets], [bucket.score for bucket in buckets], 0.65
    )
    axes.bar_label(bars, fmt="%.0f", fontsize="small")
    axes.set(xlabel=f"{buckets[0].unit} in the input", ylabel=METRIC_LABELS[metric], ymargin=0.1)
    axes.set_ylim(bottom=0)
    axes.tick_params("x", labelsize="small")
    return figure


def plot_confusion_matrix(evaluation: Evaluation) -> Figure | None:
    """Plot row-normalised counts, or return None if there are too many labels to draw."""
    if len(labels := evaluation.confusion_labels) > _MAX_LABELS:
        return None
    counts = np.array(evaluation.compute_confusion_matrix())
    side_inches = 2.6 + 0.2 * len(labels)
    figure = Figure(figsize=(side_inches + 0.9, side_inches), layout="constrained")
    axes = figure.subplots()
    percentages = 100 * counts / counts.sum(1, keepdims=True).clip(1)
    figure.colorbar(
        axes.imshow(percentages, "Blues", vmin=0, vmax=100), label="% of the row", shrink=0.7
    )
    tick_labels = [label[:_MAX_LABEL_LENGTH] for label in labels]
    rotation = 90 if max(map(len, tick_labels)) > 3 else 0
    axes.set_xticks(range(len(tick_labels)), tick_labels, rotation=rotation, parse_math=False)
    axes.set_yticks(range(len(tick_labels)), tick_labels, parse_math=False)
    axes.set(xlabel="output", ylabel="reference")
    return figure


def plot_training_history(history: Sequence[ValidationRecord]) -> Figure:
    figure, (loss_axes, score_axes) = create_panels(2)
    epochs, metric = [record.epoch for record in history], history[0].metric
    loss_axes.plot(
        epochs, [record.training_loss for record in history], "o-", ms=3, label="training"
    )
    loss_axes.plot(
        epochs, [record.validation_loss for record in history], "o-", ms=3, label="validation"
    )
    loss_axes.set(xlabel="epoch", ylabel="loss")
    loss_axes.legend(frameon=False)
    score_axes.plot(epochs, [record.validation_score for record in history], "o-", ms=3, color="C1")
    score_axes.set(xlabel="epoch", ylabel=f"validation {METRIC_LABELS.get(metric, metric)}")
    return figure
