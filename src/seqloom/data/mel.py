"""Compute log-mel spectrograms with 25 ms windows, at 100 frames per second."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from seqloom.audio.recording import Samples

Spectrogram = NDArray[np.float32]  # [frames, BANDS], in natural logarithms of power

FRAMES_PER_SECOND, BANDS = 100, 40
FLOOR = -14.0  # of a gain-normalised spectrogram: 60 dB below its loud frames

_WINDOW_SECONDS, _MIN_HERTZ = 0.025, 60
_MAX_RATE_FRACTION = 0.475  # resamplers attenuate higher frequencies
_POWER_EPSILON = 1e-10
_LOUD_QUANTILE = 0.9
_MIN_SPEECH_LEVEL = -7.0  # limits the gain applied to a near-silent recording


class MelStream:
    """Computes log-mel frames causally: frame t ends at sample (t + 1) * rate / 100."""

    def __init__(self, rate: int, group: int = 1) -> None:
        """Start a stream at `rate` Hz that emits frames in multiples of `group`."""
        self._window, self._filters = _create_filterbank(rate)
        self._hop, self._group = rate // FRAMES_PER_SECOND, group
        self._overlap = len(self._window) - self._hop
        self._buffer = np.zeros(self._overlap, np.float32)

    def feed(self, samples: Samples) -> Spectrogram:
        """Append `samples`, and return the completed frames as [frames, BANDS]."""
        buffer = np.concatenate([self._buffer, samples], dtype=np.float32)
        frame_count = (len(buffer) - self._overlap) // (self._hop * self._group) * self._group
        self._buffer = buffer[frame_count * self._hop :]
        if not frame_count:
            return np.empty((0, BANDS), np.float32)
        strides = self._hop * buffer.itemsize, buffer.itemsize
        frames = np.ndarray((frame_count, len(self._window)), np.float32, buffer, strides=strides)
        centred = frames - frames.sum(1, keepdims=True) / len(self._window)
        spectrum = np.fft.rfft(centred * self._window, 2 * (len(self._filters) - 1))
        # einsum runs on this thread; a matrix product would start BLAS's thread pool.
        power = np.einsum("tf,fb->tb", spectrum.real**2 + spectrum.imag**2, self._filters)
        log_power: Spectrogram = np.log(power + np.float32(_POWER_EPSILON))
        return log_power


def compute_log_mel(samples: Samples, rate: int) -> Spectrogram:
    hop = rate // FRAMES_PER_SECOND
    return MelStream(rate).feed(np.pad(samples, (0, -len(samples) % hop if len(samples) else hop)))


def compute_loudness(spectrogram: Spectrogram) -> NDArray[np.float32]:
    """Return the logarithm of each frame's mean power, as [frames]."""
    return np.asarray(np.log(np.exp(spectrogram, dtype=np.float32).mean(1)))


def normalize_gain(spectrogram: Spectrogram) -> Spectrogram:
    """Normalise the gain so that loud frames are at 0, and apply a soft floor at `FLOOR`."""
    levels = compute_loudness(spectrogram)
    audible = levels[levels > levels.max() + FLOOR / 2]  # so that pauses do not count
    level = max(float(np.quantile(audible, _LOUD_QUANTILE)), _MIN_SPEECH_LEVEL)
    return np.asarray(np.logaddexp(spectrogram - level, FLOOR), np.float32)


def compute_recording_spectrogram(samples: Samples, rate: int) -> Spectrogram:
    """Return the gain-normalised log-mel spectrogram of `samples`."""
    return normalize_gain(compute_log_mel(samples, rate))


@cache
def _create_filterbank(rate: int) -> tuple[Samples, Samples]:
    """Return the Hann window and the triangular mel filters [frequencies, BANDS]."""
    window_size = round(_WINDOW_SECONDS * rate)
    mels = np.log1p(np.fft.rfftfreq(1 << (window_size - 1).bit_length(), 1 / rate) / 700)
    min_mel, max_mel = np.log1p(np.array([_MIN_HERTZ, _MAX_RATE_FRACTION * rate]) / 700)
    edges = np.linspace(min_mel, max_mel, BANDS + 2)
    filters = (1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0])).clip(0)
    return np.hanning(window_size).astype(np.float32), np.asfortranarray(filters, np.float32)
