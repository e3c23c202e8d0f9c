"""Compute a diagnosis from an evaluation."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean

from seqloom.config import SearchConfig
from seqloom.evaluation import analysis
from seqloom.evaluation.diagnosis.advice import generate_advice
from seqloom.evaluation.diagnosis.results import Diagnosis, ExactSearchSummary, Mistake
from seqloom.evaluation.diagnosis.sweep import run_sweep
from seqloom.evaluation.results import Case, Evaluation, score_cases
from seqloom.evaluation.verdict import Verdict, add_tolerance, classify_error
from seqloom.inference.generator import Generator, Prediction
from seqloom.metrics import Metric

logger = logging.getLogger(__name__)

DEFAULT_EXACT_NODES = 2_000

# The sweep and exact search each decode an input many times, so they run on a sample. Its size
# is bounded by the product of inputs, model weights and output tokens.
_MAX_SAMPLE_COST, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 6e10, 100, 2_000


def diagnose_errors(
    generator: Generator,
    evaluation: Evaluation[Prediction],
    config: SearchConfig,
    *,
    sweep: bool,
    nodes: int | None,
    sample: int | None,
) -> Diagnosis:
    """Classify the errors in `evaluation`, which `generator` decoded with `config`.

    Args:
        sweep: Try other beam widths and alphas.
        nodes: The node budget of exact search for each input. None disables exact search.
        sample: The input count for the sweep and exact search. None derives it from the model size.
    """
    generator = replace(generator, quiet=True)  # the evaluation has already logged the warnings
    cases, context = evaluation.cases, evaluation.context
    units, metric = context.units, context.metric
    assert metric is not None
    incorrect_cases = [case for case in cases if not case.is_correct]
    mistakes = _classify_errors(generator, incorrect_cases, config, units)
    sample_size = min(len(cases), sample or _choose_sample_size(generator, cases))
    sampled_cases = [cases[index * len(cases) // sample_size] for index in range(sample_size)]
    sweep_result = run_sweep(generator, sampled_cases, config, metric, units) if sweep else None
    exact = None
    if nodes:
        logger.info(f"Searching exactly on {sample_size:,} inputs.")
        exact = _run_exact_search(generator, sampled_cases, mistakes, config, metric, nodes)
    diagnosis = Diagnosis(
        beam=config.beam,
        alpha=config.alpha,
        evaluation=evaluation,
        metric=metric,
        mistakes=mistakes,
        length_ratio=analysis.compute_length_ratio(cases, units),
        by_length=[] if context.has_image_inputs else analysis.score_by_length(cases, metric),
        confusions=analysis.count_confusions(cases, units),
        sweep=sweep_result,
        exact=exact,
        advice=[],
    )
    return replace(diagnosis, advice=generate_advice(diagnosis))


def _choose_sample_size(generator: Generator, cases: Sequence[Case[Prediction]]) -> int:
    mean_length = fmean(len(case.output.tokens) + 1 for case in cases)
    sample_size = int(_MAX_SAMPLE_COST / (generator.backend.parameter_count * mean_length))
    return max(_MIN_SAMPLE_SIZE, min(sample_size, _MAX_SAMPLE_SIZE))


def _classify_errors(
    generator: Generator, cases: Sequence[Case[Prediction]], config: SearchConfig, units: str
) -> list[Mistake]:
    """Score the references of the incorrect `cases`, and return a verdict for each case."""
    backend = generator.backend
    max_lengths = backend.prepare_inputs(
        [case.input for case in cases], config
    ).max_lengths.tolist()
    # The search cannot return a reference over the length cap, which may be too long to score.
    candidate_lists = [
        [
            Prediction(text, tokens=tokens)
            for text in dict.fromkeys(case.references)
            if len(tokens := backend.target.split(text)) < max_length
        ]
        for case, max_length in zip(cases, max_lengths, strict=True)
    ]
    case_candidates = list(zip(cases, candidate_lists, strict=True))
    texts = [case.input for case, candidates in case_candidates for _ in candidates]
    scored_candidates = iter(
        generator.score_outputs(texts, [*chain.from_iterable(candidate_lists)], config)
    )
    mistakes = []
    for case, candidates in case_candidates:
        scored_references = islice(scored_candidates, len(candidates))
        best = max(scored_references, key=lambda candidate: candidate.score, default=None)
        if best and math.isfinite(best.score):
            verdict = classify_error(best.score, case.output.score)
            reference, score = best.text, best.score
        else:
            exceeds_cap = len(candidates) < len(set(case.references))
            verdict = Verdict.TOO_LONG if exceeds_cap else Verdict.UNWRITABLE
            reference, score = analysis.find_nearest_reference(case), -math.inf
        mistakes.append(
            Mistake(case, verdict, reference, score, analysis.has_repetition(case, units))
        )
    return mistakes


def _run_exact_search(
    generator: Generator,
    cases: Sequence[Case[Prediction]],
    mistakes: Sequence[Mistake],
    config: SearchConfig,
    metric: Metric,
    nodes: int,
) -> ExactSearchSummary:
    mistakes_by_input = {mistake.case.input: mistake for mistake in mistakes}
    incumbents = [_select_incumbent(case, mistakes_by_input.get(case.input)) for case in cases]
    score_thresholds = [add_tolerance(incumbent.score) for incumbent in incumbents]
    results = generator.search_exactly(
        [case.input for case in cases], score_thresholds, config, nodes
    )
    exact_cases = [
        replace(case, output=improvement or incumbent)
        for case, incumbent, (improvement, _) in zip(cases, incumbents, results, strict=True)
    ]
    # An unproved input's best output may be its own reference, which would inflate the score.
    proved_indices = [index for index, (_, is_complete) in enumerate(results) if is_complete]
    score = beam_score = None
    if proved_indices:
        score = score_cases(metric, [exact_cases[index] for index in proved_indices]).score
        beam_score = score_cases(metric, [cases[index] for index in proved_indices]).score
    return ExactSearchSummary(
        inputs=len(cases),
        nodes=nodes,
        missed=sum(
            beam_case.output.text != exact_case.output.text
            for beam_case, exact_case in zip(cases, exact_cases, strict=True)
        ),
        empty=sum(not case.output.text for case in exact_cases),
        unproved=len(cases) - len(proved_indices),
        score=score,
        beam_score=beam_score,
    )


def _select_incumbent(case: Case[Prediction], mistake: Mistake | None) -> Prediction:
    """Return the higher-scoring of the beam's output and the reference, as the initial bound."""
    output = case.output
    if output.cut_off:  # an unfinished output is not a valid solution
        output = replace(output, score=-math.inf)
    if mistake and mistake.reference_score > add_tolerance(output.score):
        return Prediction(mistake.reference, mistake.reference_score)
    return output
