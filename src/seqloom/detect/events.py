"""Convert per-step logits to events, and choose the threshold for a false alarm rate."""

import math

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]

RATE, STEP_FRAMES, STEPS_PER_SECOND = 16_000, 4, 25
STEPS_PER_HOUR = 3_600 * STEPS_PER_SECOND
REFRACTORY_STEPS = 15  # under the threshold, before the next event

_MIN_TAIL_PEAKS = 100


def find_event_steps(
    logits: Logits, threshold: float, last_active_step: int = -REFRACTORY_STEPS - 1
) -> list[int]:
    """Return the steps at which an event starts.

    `last_active_step` is the latest earlier step that reached `threshold`, as a negative index.
    """
    active_steps = np.flatnonzero(logits >= threshold)
    steps: list[int] = active_steps[
        np.diff(active_steps, prepend=last_active_step) > REFRACTORY_STEPS
    ].tolist()
    return steps


def find_peaks(logits: Logits) -> Logits:
    """Return the local maxima of `logits` that would be separate events, in descending order."""
    from scipy.ndimage import maximum_filter1d

    is_local_maximum = logits == maximum_filter1d(logits, 2 * REFRACTORY_STEPS + 1)
    return np.sort(logits[find_event_steps(is_local_maximum, True)])[::-1]


def estimate_threshold(negatives: Logits, false_alarms: float) -> float:
    """Return the logit that audio like `negatives` exceeds `false_alarms` times per hour.

    There is rarely enough audio to count such rare events, so an exponential tail is fitted to the
    peaks.
    """
    expected_count = false_alarms * len(negatives) / STEPS_PER_HOUR
    tail = find_peaks(negatives)[: max(_MIN_TAIL_PEAKS, round(2 * expected_count)) + 1]
    # The median is robust to one outlier that is repeated in the audio.
    scale = float(np.median(tail - tail[-1])) / math.log(2)
    return float(tail[-1]) + scale * math.log(len(tail) / expected_count)


def compute_probability(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
