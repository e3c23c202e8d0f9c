"""Locate the word in a recording of one word or short phrase."""

import math

import numpy as np

from seqloom.data.mel import Spectrogram, compute_loudness
from seqloom.errors import SeqloomError

_SPEECH_BANDS = slice(3, None)  # the lowest hold hum and handling noise
_SMOOTHING_FRAMES, _MAX_GAP_FRAMES, _MIN_WORD_FRAMES = 5, 22, 17
_MAX_DEPTH, _MIN_CONTRAST, _MIN_PEAK_LEVEL = 6.0, 1.2, -13.0  # logarithms of power: 1 is 4.3 dB
_CONTRAST_FRACTION, _DEPTH_SCALES, _ENERGY_QUANTILES = 0.65, (1, 0.85, 0.7, 0.6), (0.01, 0.99)


def find_word(spectrogram: Spectrogram, name: str, max_frames: float = math.inf) -> tuple[int, int]:
    """Return the start and the exclusive end frame of the burst with the most energy.

    A burst of over `max_frames` includes background noise, so the threshold is raised to narrow it.
    """
    kernel = np.ones(_SMOOTHING_FRAMES) / _SMOOTHING_FRAMES
    levels = np.convolve(compute_loudness(spectrogram[:, _SPEECH_BANDS]), kernel, "valid")
    background, peak = np.quantile(levels, 0.1), levels.max()
    if peak < _MIN_PEAK_LEVEL or peak - background < _MIN_CONTRAST:
        raise SeqloomError(f"No word stands out in {name}.")
    depth = min(_MAX_DEPTH, _CONTRAST_FRACTION * (peak - background))
    bursts = (_find_strongest_burst(levels - (peak - scale * depth)) for scale in _DEPTH_SCALES)
    widest = next(bursts)
    first, last = next(
        (burst for burst in (widest, *bursts) if burst[1] - burst[0] <= max_frames), widest
    )
    if last - first < _MIN_WORD_FRAMES:
        raise SeqloomError(f"The sound in {name} is too short for a word.")
    return first, last


def _find_strongest_burst(excess_levels: np.ndarray) -> tuple[int, int]:
    """Return the frame range of the strongest burst, given each frame's level above threshold."""
    active_frames = np.flatnonzero(excess_levels > 0)
    bursts = np.split(active_frames, 1 + np.flatnonzero(np.diff(active_frames) > _MAX_GAP_FRAMES))
    word = max(bursts, key=lambda frames: excess_levels[frames].sum())
    # A click or a breath beside the word is in the same burst, but has little of its energy.
    cumulative_energy = np.cumsum(excess_levels[word])
    first, last = word[
        np.searchsorted(cumulative_energy, np.multiply(_ENERGY_QUANTILES, cumulative_energy[-1]))
    ]
    return int(first), int(last) + _SMOOTHING_FRAMES
