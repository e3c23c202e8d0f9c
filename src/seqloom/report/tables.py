"""Tabulate the results of an evaluation and of a diagnosis."""

from collections.abc import Sequence
from dataclasses import replace
from heapq import nlargest

from seqloom.evaluation.analysis import Confusion, LengthBucket
from seqloom.evaluation.diagnosis.results import Diagnosis, ExactSearchSummary, Sweep
from seqloom.evaluation.results import METRIC_LABELS, Evaluation
from seqloom.evaluation.verdict import Verdict
from seqloom.report.layout import Section

_MAX_MATRIX_LABELS, _MAX_HEADER_LENGTH = 15, 60
_MAX_LABEL_ROWS = 200
_VERDICT_DESCRIPTIONS = {
    Verdict.SEARCH: "search error: the model prefers the reference",
    Verdict.MODEL: "model error: it prefers its wrong output",
    Verdict.TIE: "tie: it scores the two alike",
    Verdict.UNWRITABLE: "it cannot write the reference",
    Verdict.TOO_LONG: "the reference is over the length cap",
}


def tabulate_groups(evaluation: Evaluation) -> Section:
    header = ["group", "inputs", *(METRIC_LABELS[score.metric] for score in evaluation.scores)]
    rows = [
        [name or "(blank)", f"{group.inputs:,}", *(f"{score.score:.2f}" for score in group.scores)]
        for name, group in evaluation.groups.items()
    ]
    return Section("By group", "", [header, *rows])


def tabulate_labels(evaluation: Evaluation) -> Section:
    labels, text = evaluation.labels, ""
    if len(labels) > _MAX_LABEL_ROWS:
        text = f"The {_MAX_LABEL_ROWS} most often missed of {len(labels):,} labels; --json has all."
        labels = nlargest(_MAX_LABEL_ROWS, labels, lambda row: row.support * (100 - row.recall))
    rows = [
        [
            score.label,
            f"{score.support:,}",
            *map("{:.1f}".format, (score.precision, score.recall, score.f1)),
        ]
        for score in labels
    ]
    return Section("By label", text, [["label", "references", "precision", "recall", "F1"], *rows])


def tabulate_confusion_matrix(evaluation: Evaluation) -> Section:
    """Return the matrix or, if there are too many labels, only the most frequent confusions."""
    labels = evaluation.confusion_labels
    if len(labels) > _MAX_MATRIX_LABELS:
        confusions = [
            Confusion(reference, output, count)
            for (reference, output), count in evaluation.confusion.most_common()
            if reference != output
        ]
        return tabulate_confusions(confusions[:_MAX_MATRIX_LABELS])
    column_names = row_names = labels
    if sum(map(len, labels)) > _MAX_HEADER_LENGTH:
        column_names = [f"({number})" for number in range(1, len(labels) + 1)]
        row_names = list(map("{} {}".format, column_names, labels, strict=True))
    rows = [
        [name, *(f"{count:,}" for count in counts)]
        for name, counts in zip(row_names, evaluation.compute_confusion_matrix(), strict=True)
    ]
    title = "Confusion matrix: references down, outputs across"
    return Section(title, "", [["", *column_names], *rows])


def tabulate_length_scores(buckets: Sequence[LengthBucket], metric: str) -> Section:
    unit = buckets[0].unit if buckets else ""
    rows = [[unit, "inputs", METRIC_LABELS[metric], METRIC_LABELS["exact"]]]
    for bucket in buckets:
        scores = f"{bucket.score:.1f}", f"{bucket.exact_match:.1f}"
        rows.append([bucket.label, f"{bucket.input_count:,}", *scores])
    if metric in ("exact", "accuracy"):  # the last column would duplicate the metric
        rows = [row[:-1] for row in rows]
    return Section("By input length", "", rows, ())


def tabulate_confusions(confusions: Sequence[Confusion]) -> Section:
    rows = [
        [f"{item.count:,}", item.reference or "(nothing)", item.output or "(nothing)"]
        for item in confusions
    ]
    return Section("Commonest confusions", "", [["times", "reference", "output"], *rows], (1, 2))


def tabulate_sweep(sweep: Sweep) -> Section:
    header = ["beam", "alpha", METRIC_LABELS[sweep.metric], "length ratio", "seconds", ""]
    tagged_trials = {"now": sweep.current, "recommended": sweep.recommended}
    rows = [
        [
            f"{trial.beam}",
            f"{trial.alpha:g}" if trial.beam > 1 else "any",
            f"{trial.score:.2f}",
            f"{trial.length_ratio:.3f}",
            f"{trial.seconds:.2f}",
            ", ".join(
                name for name, tagged_trial in tagged_trials.items() if tagged_trial == trial
            ),
        ]
        for trial in sweep.trials
    ]
    return Section(f"Beam against alpha, on {sweep.inputs:,} inputs", "", [header, *rows], (5,))


def tabulate_exact_search(exact: ExactSearchSummary, metric: str) -> Section:
    counts = {
        "the beam missed the model's best output": exact.missed,
        "that best output is empty": exact.empty,
        f"unproved after {exact.nodes:,} nodes": exact.unproved,
    }
    section = _tabulate_fractions(f"Exact search, on {exact.inputs:,} inputs", counts, exact.inputs)
    if exact.score is None:
        return section
    scores = f"{METRIC_LABELS[metric]} {exact.score:.2f}, against the beam's {exact.beam_score:.2f}"
    return replace(section, text=f"On those proved: {scores}.")


def tabulate_verdicts(diagnosis: Diagnosis) -> Section:
    counts = {
        _VERDICT_DESCRIPTIONS[verdict]: count for verdict, count in diagnosis.verdicts.items()
    }
    title = (
        f"{len(diagnosis.mistakes):,} of {diagnosis.evaluation.inputs:,} outputs are wrong, "
        f"at beam {diagnosis.beam} and alpha {diagnosis.alpha:g}"
    )
    return _tabulate_fractions(title, counts, len(diagnosis.mistakes))


def tabulate_degenerate_outputs(diagnosis: Diagnosis) -> Section:
    counts = {
        "cut off at the length cap": diagnosis.cut_off_count,
        "repeat themselves": diagnosis.repetition_count,
    }
    title = f"The outputs are {diagnosis.length_ratio:.1%} as long as the references"
    return _tabulate_fractions(title, counts, diagnosis.evaluation.inputs)


def _tabulate_fractions(title: str, counts: dict[str, int], total: int) -> Section:
    rows = [[f"{count:,}", f"{count / max(1, total):.1%}", name] for name, count in counts.items()]
    return Section(title, "", [[""] * 3, *rows], (2,))
