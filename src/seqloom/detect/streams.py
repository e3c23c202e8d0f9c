"""Build test streams by concatenating recordings and mixing in noise."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np

from seqloom.audio.recording import Recording, Samples
from seqloom.data.mel import FRAMES_PER_SECOND, compute_log_mel
from seqloom.detect.endpoints import find_word
from seqloom.detect.events import RATE, STEPS_PER_SECOND
from seqloom.errors import SeqloomError

_PAUSE_SAMPLES, _STEP_SAMPLES = RATE, RATE // STEPS_PER_SECOND
_DIGITAL_SILENCE = 1e-5


class Utterance(NamedTuple):
    """Holds a recording of the wake word, and the sample range of the word."""

    samples: Samples
    start: int  # of the word, in samples
    end: int

    @classmethod
    def from_samples(cls, samples: Samples, name: str, max_seconds: float = math.inf) -> Utterance:
        start, end = find_word(
            compute_log_mel(samples, RATE), name, max_seconds * FRAMES_PER_SECOND
        )
        return cls(samples, start * RATE // FRAMES_PER_SECOND, end * RATE // FRAMES_PER_SECOND)

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / RATE

    def pad_with_silence(self) -> Utterance:
        """Return a copy padded with silence on both sides, to a whole number of steps."""
        end_padding = _PAUSE_SAMPLES + -len(self.samples) % _STEP_SAMPLES
        samples = np.pad(self.samples, (_PAUSE_SAMPLES, end_padding))
        return Utterance(samples, self.start + _PAUSE_SAMPLES, self.end + _PAUSE_SAMPLES)


class NoiseLoop:
    """Loops over noise recordings without their digital silence, or over pink noise if none."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._blocks = (
            _loop_audible_blocks(recordings) if recordings else cycle([generate_pink_noise(30)])
        )
        self._buffer = np.empty(0, np.float32)

    def add_noise(self, samples: Samples, signal: Samples, snr: float | None) -> Samples:
        """Add the next noise to `samples`, with a mean power `snr` dB below that of `signal`."""
        if snr is None or not len(signal):
            return samples
        while len(self._buffer) < len(samples):
            self._buffer = np.concatenate([self._buffer, next(self._blocks)])
        noise, self._buffer = np.split(self._buffer, [len(samples)])
        gain = np.sqrt(np.mean(signal**2) / np.mean(noise**2)) * 10 ** (-snr / 20)
        mixed: Samples = samples + gain * noise
        return mixed


def iterate_noisy_utterances(
    utterances: Sequence[Utterance], noise: NoiseLoop, snr: float | None
) -> Iterator[Utterance]:
    for utterance in map(Utterance.pad_with_silence, utterances):
        yield utterance._replace(
            samples=noise.add_noise(
                utterance.samples, utterance.samples[utterance.start : utterance.end], snr
            )
        )


@cache
def generate_pink_noise(seconds: int) -> Samples:
    """Return `seconds` of pink noise, which has equal power in each octave."""
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(seconds * RATE))
    hertz = np.fft.rfftfreq(seconds * RATE, 1 / RATE).clip(50)
    return np.fft.irfft(spectrum / np.sqrt(hertz)).astype(np.float32)


def _loop_audible_blocks(recordings: Sequence[Recording]) -> Iterator[Samples]:
    # Files are often sorted by noise type, and a short stream should include every type.
    order = np.random.default_rng(0).permutation(len(recordings))
    while True:
        audible_count = 0
        for block in (block for index in order for block in recordings[index].iterate_blocks(RATE)):
            steps = block[: len(block) // _STEP_SAMPLES * _STEP_SAMPLES].reshape(-1, _STEP_SAMPLES)
            audible = steps[np.abs(steps).max(1) > _DIGITAL_SILENCE].ravel()
            audible_count += len(audible)
            yield audible
        if not audible_count:
            raise SeqloomError("The noise recordings are silent.")
