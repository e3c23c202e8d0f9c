"""Render a wake-word evaluation as tables, a plot and an HTML page."""

from typing import TYPE_CHECKING

from seqloom.detect.evaluation import Estimate, TriggerEvaluation
from seqloom.files import StrPath
from seqloom.report.layout import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_TERMINAL_ROWS, _MAX_PAGE_ROWS = 10, 1_000


def summarize_trigger(evaluation: TriggerEvaluation) -> str:
    return "\n\n".join(map(str, _build_sections(evaluation, _MAX_TERMINAL_ROWS)))


def write_trigger_report(evaluation: TriggerEvaluation, path: StrPath) -> None:
    from seqloom.report.page import write_page

    figure = _plot_error_tradeoff(evaluation) if evaluation.conditions[0].curve else None
    sections = _build_sections(evaluation, _MAX_PAGE_ROWS)
    write_page(
        path,
        "trigger.html",
        title=f"Evaluation of {evaluation.model}",
        sections=sections,
        figure=figure,
    )


def _build_sections(evaluation: TriggerEvaluation, max_rows: int) -> list[Section]:
    conditions, baseline = evaluation.conditions, evaluation.conditions[0]
    rate_rows = [
        [
            condition.name,
            f"{len(condition.missed):,}",
            _format_estimate(condition.miss_rate, 1),
            f"{len(condition.false_alarms):,}" if condition.hours else "",
            _format_estimate(condition.false_alarm_rate, 2),
            "" if condition.median_delay is None else f"{1_000 * condition.median_delay:.0f}",
        ]
        for condition in conditions
    ]
    negatives = f"{baseline.hours:.2f} hours of other sound" if baseline.hours else "no --negatives"
    summary = Section(
        f"At the threshold {evaluation.threshold:.4g}",
        f"{baseline.utterance_count:,} utterances and {negatives}. The intervals are 95%.",
        [
            ["noise", "missed", "% missed", "false alarms", "an hour", "median delay, ms"],
            *rate_rows,
        ],
    )
    alarm_rows = [
        [condition.name, alarm.path, f"{alarm.time:.2f}", f"{alarm.probability:.3f}"]
        for condition in conditions
        for alarm in condition.false_alarms
    ]
    miss_rows = [[condition.name, path] for condition in conditions for path in condition.missed]
    event_tables = {
        "False alarms": (["noise", "file", "seconds", "probability"], alarm_rows),
        "Misses": (["noise", "file"], miss_rows),
    }
    sections = [summary]
    for title, (header, rows) in event_tables.items():
        text = ""
        if len(rows) > max_rows:
            text = f"The first {max_rows:,} of {len(rows):,}; --json has all."
        if rows:
            sections.append(Section(title, text, [header, *rows[:max_rows]], (0, 1)))
    return sections


def _format_estimate(estimate: Estimate | None, digits: int) -> str:
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(*estimate, n=digits) if estimate else ""


def _plot_error_tradeoff(evaluation: TriggerEvaluation) -> Figure:
    from seqloom.report.charts import create_panels

    figure, (axes,) = create_panels(1)
    figure.set_size_inches(6, 3.6)
    for condition in evaluation.conditions:
        (line,) = axes.step(*zip(*condition.curve, strict=True), where="post", label=condition.name)
        axes.plot(
            len(condition.false_alarms) / condition.hours,
            condition.miss_rate.value,
            "o",
            color=line.get_color(),
            clip_on=False,
        )
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="false alarms an hour (dots: at the threshold)", ylabel="% missed")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure
