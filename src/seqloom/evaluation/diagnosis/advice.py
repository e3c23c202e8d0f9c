"""Derive recommendations from the results of a diagnosis."""

from collections.abc import Iterator

from seqloom.errors import format_count
from seqloom.evaluation.diagnosis.results import Diagnosis, ExactSearchSummary, Sweep
from seqloom.evaluation.results import METRIC_LABELS
from seqloom.evaluation.verdict import Verdict

_MIN_NOTABLE_FRACTION = 0.1  # of the incorrect outputs
_LENGTH_TOLERANCE = 0.07
_MIN_SCORE_RATIO = 0.7  # of the longest inputs' score to the shortest inputs'
_MIN_BUCKET_INPUTS = 20
_MIN_RELIABLE_SWEEP_INPUTS = 300


def generate_advice(diagnosis: Diagnosis) -> list[str]:
    if not diagnosis.mistakes:
        return ["Every output equals a reference. Harder data would say more about this model."]
    advice = [*_explain_verdicts(diagnosis), *_explain_outputs(diagnosis)]
    if diagnosis.exact:
        advice += _explain_exact_search(diagnosis.exact)
    if diagnosis.sweep:
        advice.append(_explain_sweep(diagnosis.sweep))
    return advice


def _explain_verdicts(diagnosis: Diagnosis) -> Iterator[str]:
    counts = diagnosis.verdicts
    fractions = {verdict: count / len(diagnosis.mistakes) for verdict, count in counts.items()}
    search_fraction, model_fraction = fractions[Verdict.SEARCH], fractions[Verdict.MODEL]
    if search_fraction or model_fraction:
        prefix = (
            f"The model accounts for {model_fraction:.1%} of the wrong outputs, the search for "
        )
        if search_fraction > model_fraction:
            remedy = "The model often knows better than what was found: widen the beam first."
        elif search_fraction >= _MIN_NOTABLE_FRACTION:
            remedy = "A wider beam may mend some; the rest need a better model."
        else:
            remedy = (
                "A wider beam will mend few. It takes more data, more training or a larger model."
            )
        yield f"{prefix}{search_fraction:.1%}. {remedy}"
    if (
        len(diagnosis.mistakes) > diagnosis.evaluation.inputs / 2
        and diagnosis.evaluation.context.units == "words"
    ):
        yield (
            "Any difference from the references counts as wrong, and sentences have many good "
            "wordings. Read some of the model errors before acting on their number."
        )
    if counts[Verdict.UNWRITABLE]:
        yield (
            f"For {format_count(counts[Verdict.UNWRITABLE], 'input')}, the model cannot write the "
            "reference, so no search will help. Add training examples with the missing symbols, "
            "or spell the references as the training data do."
        )
    if counts[Verdict.TOO_LONG]:
        yield (
            f"For {format_count(counts[Verdict.TOO_LONG], 'input')}, the reference is longer than "
            "the search may go. Check those rows; if they are sound, train with a higher "
            "length_slack."
        )
    if fractions[Verdict.TIE] >= _MIN_NOTABLE_FRACTION:
        yield "Many outputs tie with their references: the model gives both the same score."


def _explain_outputs(diagnosis: Diagnosis) -> Iterator[str]:
    ratio = diagnosis.length_ratio
    if abs(ratio - 1) > _LENGTH_TOLERANCE:
        remedy = "A higher alpha favours longer" if ratio < 1 else "A lower alpha favours shorter"
        message = f"The outputs are {ratio:.0%} as long as the references. {remedy} ones."
        if diagnosis.beam == 1:
            message += " With a beam of 1, alpha has no effect."
        yield message
    if diagnosis.cut_off_count or diagnosis.repetition_count >= _MIN_NOTABLE_FRACTION * len(
        diagnosis.mistakes
    ):
        yield (
            f"Of the outputs, {diagnosis.repetition_count:,} repeat themselves and "
            f"{diagnosis.cut_off_count:,} never ended. "
            "That usually means too little training, or inputs unlike the training data."
        )
    if not diagnosis.by_length:
        return
    shortest, longest = diagnosis.by_length[0], diagnosis.by_length[-1]
    has_enough_inputs = min(shortest.input_count, longest.input_count) >= _MIN_BUCKET_INPUTS
    if has_enough_inputs and longest.score < _MIN_SCORE_RATIO * shortest.score:
        yield (
            f"Long inputs do worse: {longest.score:.1f} at {longest.label} {longest.unit}, against "
            f"{shortest.score:.1f} at {shortest.label}. Add long examples to the training data."
        )


def _explain_exact_search(exact: ExactSearchSummary) -> Iterator[str]:
    if exact.missed and exact.score is not None and exact.beam_score is not None:
        gain = exact.score - exact.beam_score
        yield (
            f"The beam missed a better-scoring output for {format_count(exact.missed, 'input')}. "
            f"On the {exact.inputs - exact.unproved:,} proved, a perfect search "
            + (f"gains {gain:.1f} points." if gain > 0 else "comes no closer to the references.")
        )
    if exact.empty:
        yield (
            f"For {format_count(exact.empty, 'input')}, the best output found is empty. A wider "
            "beam may find it, so raise alpha before widening the beam."
        )
    if exact.unproved:
        yield (
            f"Exact search left {format_count(exact.unproved, 'input')} unproved. More --nodes "
            "would prove more, and so would --alpha 0, under which it can prune far sooner."
        )


def _explain_sweep(sweep: Sweep) -> str:
    best, current, metric = sweep.recommended, sweep.current, METRIC_LABELS[sweep.metric]
    if best == current:
        return (
            f"Keep --beam {current.beam} --alpha {current.alpha:g}: "
            "no setting tried is clearly better."
        )
    message = (
        f"Use --beam {best.beam} --alpha {best.alpha:g}: {metric} {best.score:.1f} against "
        f"{current.score:.1f} now, on {format_count(sweep.inputs, 'input')}."
    )
    if sweep.inputs < _MIN_RELIABLE_SWEEP_INPUTS:
        message += " With so few inputs, the sampling error is large."
    return message
