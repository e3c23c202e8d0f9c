"""Renders mixing plans with random reverberation, noise and microphones, on mel powers."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from seqloom.data.augmentation import COSINE_BASIS
from seqloom.data.mel import BANDS, FRAMES_PER_SECOND
from seqloom.tasks.trigger.feature_pool import FeaturePool
from seqloom.tasks.trigger.mixing import MixingPlan

# Gains and levels are natural logarithms of power, and SNRs are in decibels.
_DECIBEL = math.log(10) / 10
_LEVEL_RANGE = -6.0, 4.5  # of loud frames: from -55 dB of full scale to near clipping
_MAX_STRETCH, _MAX_SHIFT_BANDS = 0.09, 1.0  # of the frequency axis
_BACKGROUND_WARP_SCALE = 4  # multiplies those, because noise has any pitch
_MICROPHONE_GAIN_STD, _BACKGROUND_GAIN_STD = 0.5, 0.8
_NOISE_PROBABILITY, _NOISY_SNR_RANGE, _CLEAN_SNR_RANGE = 0.75, (-5.0, 22.0), (25.0, 60.0)
_MIN_BABBLE_SNR = 10.0
_REVERB_PROBABILITY, _REVERB_SECONDS, _MAX_WET_FRACTION = 0.4, (0.2, 0.35, 0.5, 0.8), 0.7
_LOW_PASS_PROBABILITY, _MIN_LOW_PASS_BAND = 0.2, 28
_HIGH_PASS_PROBABILITY, _MAX_HIGH_PASS_BAND = 0.2, 5
_NOTCH_PROBABILITY, _MAX_NOTCH_BANDS = 0.5, 5
_STOPBAND_GAIN = -5.0


def render_streams(
    pool: FeaturePool,
    plans: Sequence[MixingPlan],
    rng: np.random.Generator,
    snr: float | None = None,
    warp_scale: float = 1,
) -> Tensor:
    """Return log-mel frames [N, T, BANDS]. Given `snr`, only the gain and the noise are random."""
    stream_count = len(plans)
    foreground = _gather_powers(pool, [plan.foreground for plan in plans])
    background = _gather_powers(pool, [plan.background for plan in plans])
    if snr is None:
        snrs = _sample_snrs(plans, rng)
        foreground = _add_reverb(foreground @ _sample_warps(stream_count, rng, warp_scale), rng)
        curves = _sample_gain_curves(stream_count, _BACKGROUND_GAIN_STD, rng)
        warps = _sample_warps(stream_count, rng, _BACKGROUND_WARP_SCALE)
        background = background @ (warps * _to_tensor(np.exp(curves))[:, None])
    else:
        snrs = np.full(stream_count, snr)
    background *= _to_tensor(np.exp(-_DECIBEL * snrs))[:, None, None]
    # Waves add with any phase, so the sum of their powers has a random cross term.
    table = _create_phase_table()
    phases = table[rng.integers(len(table), size=foreground.shape[:2])]
    mixture = (foreground * background).sqrt_().mul_(phases).add_(foreground).add_(background)
    gains = rng.uniform(*_LEVEL_RANGE, (stream_count, 1))
    if snr is None:
        gains = gains + _sample_microphone_gains(stream_count, rng)
    return mixture.log_().add_(_to_tensor(gains)[:, None])


def _gather_powers(pool: FeaturePool, indices: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(pool.frames.take(np.stack(indices), 0)).float().exp_()


def _sample_snrs(plans: Sequence[MixingPlan], rng: np.random.Generator) -> np.ndarray:
    snrs = np.where(
        rng.random(len(plans)) < _NOISE_PROBABILITY,
        rng.uniform(*_NOISY_SNR_RANGE, len(plans)),
        rng.uniform(*_CLEAN_SNR_RANGE, len(plans)),
    )
    snrs[[plan.is_babble for plan in plans]] += _MIN_BABBLE_SNR - _NOISY_SNR_RANGE[0]
    return snrs


def _sample_warps(stream_count: int, rng: np.random.Generator, scale: float) -> Tensor:
    """Return frequency warps [N, BANDS, BANDS], which simulate other vocal tract lengths."""
    bands = np.arange(BANDS)
    stretch, shift = (
        scale * rng.triangular(-limit, 0, limit, (stream_count, 1))
        for limit in (_MAX_STRETCH, _MAX_SHIFT_BANDS)
    )
    source_bands = (bands * (1 + stretch) + shift).clip(0, BANDS - 1)
    return _to_tensor((1 - np.abs(bands[:, None] - source_bands[:, None])).clip(0) ** 2)


def _add_reverb(powers: Tensor, rng: np.random.Generator) -> Tensor:
    """Add reverberation to some streams of `powers` [N, T, BANDS], in place."""
    selected = powers[: rng.binomial(len(powers), _REVERB_PROBABILITY)]
    wet_fractions = _to_tensor(rng.uniform(0, _MAX_WET_FRACTION, (len(selected), 1, 1)))
    decay = _create_decay_matrix(powers.shape[1], rng.choice(_REVERB_SECONDS))
    selected.lerp_(decay @ selected, wet_fractions)
    return powers


@cache
def _create_decay_matrix(frame_count: int, seconds: float) -> Tensor:
    """Return [T, T] weights that delay each frame's power, decaying by 60 dB in `seconds`."""
    frames = np.arange(frame_count)
    lags = np.subtract.outer(frames, frames) / (seconds * FRAMES_PER_SECOND)
    weights = np.where((lags > 0) & (lags < 1), 1e-6 ** lags.clip(0, 1), 0)
    return _to_tensor(weights / weights[-1].sum())


def _sample_microphone_gains(stream_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return gains [N, BANDS]: a smooth curve, and random low-pass, high-pass and notch filters."""
    shape, bands = (stream_count, 1), np.arange(BANDS)

    def sample_band(probability: float, low: float, high: float, default: float) -> np.ndarray:
        return np.where(rng.random(shape) < probability, rng.uniform(low, high, shape), default)

    above = (bands - sample_band(_LOW_PASS_PROBABILITY, _MIN_LOW_PASS_BAND, BANDS, BANDS)).clip(
        0, 2
    )
    below = (sample_band(_HIGH_PASS_PROBABILITY, 0, _MAX_HIGH_PASS_BAND, 0) - bands).clip(0, 2) / 2
    distances = np.abs(bands - rng.uniform(0, BANDS, shape))
    notch = np.where(
        distances < sample_band(_NOTCH_PROBABILITY, 0, _MAX_NOTCH_BANDS / 2, 0), 0.5, 0
    )
    curves = _sample_gain_curves(stream_count, _MICROPHONE_GAIN_STD, rng)
    gains: np.ndarray = curves + _STOPBAND_GAIN * (above + below + notch)
    return gains


def _sample_gain_curves(stream_count: int, std: float, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, std, (stream_count, len(COSINE_BASIS))) @ COSINE_BASIS


@cache
def _create_phase_table() -> Tensor:
    return 2 * torch.rand(10_000, BANDS, generator=torch.Generator().manual_seed(0)) - 1


def _to_tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
