"""Format evaluations and diagnoses as text for the terminal."""

import textwrap
from collections.abc import Iterator

from seqloom.detect.evaluation import TriggerEvaluation
from seqloom.evaluation.diagnosis import Diagnosis
from seqloom.evaluation.results import METRIC_LABELS, Evaluation
from seqloom.evaluation.verdict import Verdict
from seqloom.progress import escape_controls
from seqloom.report import tables
from seqloom.report.layout import Section
from seqloom.report.trigger import summarize_trigger

_MAX_EXAMPLES, _MAX_CONFUSIONS, _LINE_WIDTH = 3, 8, 100


def summarize_evaluation(evaluation: Evaluation | TriggerEvaluation) -> str:
    if not isinstance(evaluation, Evaluation):
        return summarize_trigger(evaluation)
    lines = [f"{'inputs':<20}{evaluation.inputs:>8,}"]
    for score in evaluation.scores:
        note = f"  ({score.note})" if score.note else ""
        lines.append(f"{METRIC_LABELS[score.metric]:<20}{score.score:8.2f}{note}")
    sections = (
        tables.tabulate_labels(evaluation),
        tables.tabulate_confusion_matrix(evaluation),
        tables.tabulate_groups(evaluation),
    )
    return _join_sections("\n".join(lines), *sections)


def summarize_diagnosis(diagnosis: Diagnosis) -> str:
    """Return the diagnosis as text. Verdicts and advice come last, so they stay on screen."""
    advice = [
        textwrap.fill(line, _LINE_WIDTH, initial_indent="  - ", subsequent_indent="    ")
        for line in diagnosis.advice
    ]
    return _join_sections(
        summarize_evaluation(diagnosis.evaluation),
        tables.tabulate_length_scores(diagnosis.by_length, diagnosis.metric.name),
        tables.tabulate_confusions(diagnosis.confusions[:_MAX_CONFUSIONS]),
        tables.tabulate_degenerate_outputs(diagnosis),
        tables.tabulate_sweep(diagnosis.sweep) if diagnosis.sweep else "",
        tables.tabulate_exact_search(diagnosis.exact, diagnosis.metric.name)
        if diagnosis.exact
        else "",
        escape_controls("\n".join(_format_examples(diagnosis))) if diagnosis.mistakes else "",
        tables.tabulate_verdicts(diagnosis),
        "\n".join(["Advice", *advice]),
    )


def _format_examples(diagnosis: Diagnosis) -> Iterator[str]:
    yield "The first wrong outputs of each kind, with their scores (--json and --report give all)"
    for verdict in Verdict:
        mistakes = [mistake for mistake in diagnosis.mistakes if mistake.verdict == verdict]
        for mistake in mistakes[:_MAX_EXAMPLES]:
            case = mistake.case
            yield f"  line {case.line}, {verdict.replace('_', ' ')}: {_truncate_text(case.input)}"
            yield f"    output    {case.output.score:8.3f}  {_truncate_text(case.output.text)}"
            reference = _truncate_text(mistake.reference)
            yield f"    reference {mistake.reference_score:8.3f}  {reference}"


def _truncate_text(text: str) -> str:
    return text if len(text) <= 2 * _LINE_WIDTH else text[: 2 * _LINE_WIDTH] + "…"


def _join_sections(*sections: Section | str) -> str:
    """Join the non-empty strings and the tables that have data, with blank lines between."""
    texts = [str(section) for section in sections if isinstance(section, str) or section.has_data]
    return "\n\n".join(filter(None, texts))
