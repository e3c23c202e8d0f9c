"""Tune the weights of the language model on a validation set."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from seqloom.ctc.options import WEIGHT_RANGES, SearchOptions

_INITIAL_STEP_SIZES = {"lm_weight": 0.4, "word_bonus": 2.0, "spelling_cost": 1.0}
_STEP_SCALES = (1, 0.5, 0.25)


@dataclass(frozen=True)
class Tuning:
    """Hold the tuned weights, and the word error rates in percent with and without them."""

    weights: dict[str, float]  # keyed by the keywords of `Decoder`
    error_rate: float
    initial_error_rate: float


def tune_weights(
    compute_error_rate: Callable[[SearchOptions], float], initial: SearchOptions
) -> tuple[SearchOptions, Tuning]:
    """Minimize `compute_error_rate` by compass search, starting from `initial`.

    Each iteration takes the best step along one weight, or else halves the step sizes.
    """
    error_rates, best = {initial: compute_error_rate(initial)}, initial
    for step_scale in _STEP_SCALES:
        centre = None
        while centre != best:
            centre = best
            for name, step_size in _INITIAL_STEP_SIZES.items():
                minimum, maximum = WEIGHT_RANGES[name]
                for sign in (1, -1):
                    value = round(getattr(centre, name) + sign * step_size * step_scale, 3)
                    options = replace(centre, **{name: min(max(value, minimum), maximum)})
                    if options not in error_rates:
                        error_rates[options] = compute_error_rate(options)
            best = min(error_rates, key=error_rates.__getitem__)
    weights = {name: getattr(best, name) for name in _INITIAL_STEP_SIZES}
    return best, Tuning(weights, error_rates[best], error_rates[initial])
