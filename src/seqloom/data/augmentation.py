"""Augment log-mel spectrograms for speech training."""

import numpy as np

from seqloom.data.mel import BANDS, FLOOR, FRAMES_PER_SECOND, Spectrogram

_MAX_SPEED_CHANGE, _MAX_PITCH_CHANGE = 0.15, 0.07  # as fractions
_GAIN_STD, _RESPONSE_STD = 1.0, 0.6  # in natural logarithms of power
_NOISE_PROBABILITY, _NOISE_LEVELS, _NOISE_STD = 0.4, (-12.0, -5.0), 0.4
_BAND_MASK_COUNT, _MAX_MASK_BANDS = 2, 7
_TIME_MASKS_PER_SECOND, _MAX_MASK_FRAMES = 1.5, 10
COSINE_BASIS = np.cos(np.pi * np.arange(1, 5)[:, None] * np.linspace(0, 1, BANDS)).astype(
    np.float32
)


def perturb_spectrogram(spectrogram: Spectrogram, rng: np.random.Generator) -> Spectrogram:
    """Return a copy with random speed, pitch, gain and frequency response, and optional noise."""
    frame_count = max(
        1, round(len(spectrogram) * (1 + rng.uniform(-_MAX_SPEED_CHANGE, _MAX_SPEED_CHANGE)))
    )
    augmented = _interpolate_rows(spectrogram, np.linspace(0, len(spectrogram) - 1, frame_count))
    augmented = _interpolate_rows(
        augmented.T, np.arange(BANDS) * (1 + rng.uniform(-_MAX_PITCH_CHANGE, _MAX_PITCH_CHANGE))
    ).T
    augmented += rng.normal(0, _GAIN_STD) + _sample_frequency_response(rng)
    if rng.random() < _NOISE_PROBABILITY:
        noise = _NOISE_STD * rng.standard_normal(augmented.shape, np.float32)
        noise += rng.uniform(*_NOISE_LEVELS) + 3 * _sample_frequency_response(rng)
        augmented = np.log(np.exp(augmented) + np.exp(noise))
    return augmented


def generate_pause(
    spectrogram: Spectrogram, frame_count: int, rng: np.random.Generator
) -> Spectrogram:
    """Return `frame_count` frames of digital silence or of the quietest frames of `spectrogram`."""
    if rng.random() < 0.5:
        return np.full((frame_count, BANDS), FLOOR, np.float32)
    quietest: np.ndarray = np.argsort(spectrogram.sum(1))[: 1 + len(spectrogram) // 20]
    pause: Spectrogram = spectrogram[rng.choice(quietest, frame_count)]
    return pause


def apply_masks(spectrogram: Spectrogram, fill: Spectrogram, rng: np.random.Generator) -> None:
    """Apply SpecAugment (Park et al. 2019) in place. Masked values become `fill` [BANDS]."""
    for width in rng.integers(_MAX_MASK_BANDS + 1, size=_BAND_MASK_COUNT):
        bands = slice(start := rng.integers(BANDS - width + 1), start + width)
        spectrogram[:, bands] = fill[bands]
    mask_count = rng.poisson(_TIME_MASKS_PER_SECOND * len(spectrogram) / FRAMES_PER_SECOND)
    for start in rng.integers(len(spectrogram), size=mask_count):
        spectrogram[start : start + rng.integers(_MAX_MASK_FRAMES + 1)] = fill


def _sample_frequency_response(rng: np.random.Generator) -> Spectrogram:
    """Return a random, smooth frequency response [BANDS]."""
    weights = _RESPONSE_STD / 2 * rng.standard_normal((len(COSINE_BASIS), 1), np.float32)
    curve: Spectrogram = (weights * COSINE_BASIS).sum(0)
    return curve


def _interpolate_rows(values: Spectrogram, positions: np.ndarray) -> Spectrogram:
    """Return the rows of `values` at fractional `positions`, by linear interpolation."""
    below = np.minimum(positions.astype(int), len(values) - 1)
    above, fraction = (
        np.minimum(below + 1, len(values) - 1),
        (positions % 1).astype(np.float32)[:, None],
    )
    interpolated: Spectrogram = values[below] * (1 - fraction) + values[above] * fraction
    return interpolated
