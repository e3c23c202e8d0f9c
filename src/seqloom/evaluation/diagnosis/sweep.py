"""Run a grid search over beam widths and alphas."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from seqloom.config import SearchConfig
from seqloom.evaluation.analysis import compute_length_ratio
from seqloom.evaluation.diagnosis.results import Sweep, Trial
from seqloom.evaluation.results import Case, score_cases
from seqloom.inference.generator import Generator, Prediction
from seqloom.limits import MAX_BEAM_TIMES_UNITS
from seqloom.metrics import Metric

logger = logging.getLogger(__name__)

_BEAMS, _ALPHAS = (1, 2, 5, 10), (0.0, 0.4, 0.7, 1.0, 1.3)
_SCORE_TOLERANCE = 0.1


def run_sweep(
    generator: Generator,
    cases: Sequence[Case[Prediction]],
    config: SearchConfig,
    metric: Metric,
    units: str,
) -> Sweep:
    """Decode `cases` with each setting of the grid, and with the setting in `config`."""
    texts, trials = [case.input for case in cases], []
    max_length = generator.backend.prepare_inputs(texts, config).max_lengths.max()
    beams = {beam for beam in _BEAMS if beam * max_length <= MAX_BEAM_TIMES_UNITS} | {config.beam}
    for beam in sorted(beams):
        logger.info(f"Trying beam {beam} on {len(texts):,} inputs.")
        # Alpha has no effect on greedy search.
        for alpha in sorted({config.alpha, *(_ALPHAS if beam > 1 else ())}):
            start_time = time.perf_counter()
            nbest_lists = generator.search(texts, replace(config, beam=beam, alpha=alpha))
            seconds = time.perf_counter() - start_time
            trial_cases = [
                replace(case, output=best) for case, (best,) in zip(cases, nbest_lists, strict=True)
            ]
            score = score_cases(metric, trial_cases).score
            length_ratio = compute_length_ratio(trial_cases, units)
            trials.append(Trial(beam, alpha, score, length_ratio, seconds))
    (current,) = (
        trial for trial in trials if (trial.beam, trial.alpha) == (config.beam, config.alpha)
    )
    return Sweep(len(texts), metric.name, trials, current, select_trial(trials, config.alpha))


def select_trial(trials: Sequence[Trial], alpha: float) -> Trial:
    """Return the best trial of the narrowest beam that scores within tolerance of the maximum.

    A tie goes to the trial whose alpha is nearest to `alpha`.
    """
    min_score = max(trial.score for trial in trials) - _SCORE_TOLERANCE
    candidates = (trial for trial in trials if trial.score >= min_score)
    return min(candidates, key=lambda trial: (trial.beam, -trial.score, abs(trial.alpha - alpha)))
