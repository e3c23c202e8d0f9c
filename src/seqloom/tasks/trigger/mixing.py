"""Plans training streams: which frames of the feature pool they mix, and their labels.

Every property of the positive recordings, except the wake word itself, must also occur with the
negative label. So the negatives include isolated words, parts of the wake word, and room tone.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqloom.detect.events import STEP_FRAMES
from seqloom.tasks.trigger.feature_pool import MARGIN_FRAMES, FeaturePool

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1
POSITIVE_STEPS = 5  # the length of the run of positive labels after the wake word's end

_IGNORED_STEPS_AFTER, _IGNORED_WORD_FRACTION = 9, 0.1
_MIN_SPEED, _MAX_SPEED = 0.78, 1.3
_PARTIAL_WORD_FRACTIONS = 0.3, 0.6
_CROSSOVER_PROBABILITY = 0.4
_SYNTHETIC_PROBABILITY = 0.5  # for positives, and half of it for speech, given recordings too

type Segments = list[np.ndarray]
"""Holds consecutive parts of a stream, each as indices into the pool's frames."""


class MixingPlan(NamedTuple):
    """Describes one stream by indices into the pool's frames."""

    foreground: np.ndarray  # [frames]
    background: np.ndarray  # [frames]
    labels: np.ndarray  # [steps]
    is_babble: bool  # the background is speech


class MixingPlanner:
    """Samples mixing plans from a feature pool."""

    def __init__(self, pool: FeaturePool, rng: random.Random, *, crossover: bool = False) -> None:
        """If `crossover` is true, augment the data by joining halves of different utterances."""
        self._pool, self._rng, self._uses_crossover = pool, rng, crossover
        weights: dict[Callable[[], Segments], float] = {
            self._sample_speech: 3,
            self._sample_isolated_word: 2,
            self._sample_spliced_speech: 1,
            self._sample_partial_word: 1.5,
            self._sample_near_miss: 1.5 if pool.near_misses else 0,
            self._sample_noise: 0.5,
        }
        self._negative_samplers, self._negative_weights = list(weights), list(weights.values())

    def plan_training_stream(self, frame_count: int, positive_probability: float) -> MixingPlan:
        rng, segments, offset = self._rng, [], 0
        labels = np.full(frame_count // STEP_FRAMES, NEGATIVE)
        while offset < frame_count:
            if rng.random() < 0.6:
                segments.append(self._sample_pause(rng.randint(5, 70)))
                offset += len(segments[-1])
            if rng.random() < positive_probability:
                before, word, _ = event = self._sample_positive()
                _label_positive(labels, offset + len(before), len(word))
            else:
                event = rng.choices(self._negative_samplers, self._negative_weights)[0]()
            segments += event
            offset += sum(map(len, event))
        if is_babble := rng.random() < 0.15:
            source, speed = self._pool.speech[0], self._sample_speed()
        else:
            source, speed = self._pool.noise, rng.choice([-1, 1]) * 2 ** rng.uniform(-1, 1)
        background = self._sample_excerpt(source, frame_count, speed)
        return MixingPlan(np.concatenate(segments)[:frame_count], background, labels, is_babble)

    def plan_negative_streams(self, frame_count: int, stream_count: int) -> list[MixingPlan]:
        """Plan validation streams of speech or noise, in which only the speed is changed."""
        pool, labels = self._pool, np.full(frame_count // STEP_FRAMES, NEGATIVE)
        plans = []
        for source in self._rng.choices([pool.speech[0], pool.noise], [9, 1], k=stream_count):
            foreground = self._sample_excerpt(source, frame_count, self._sample_speed())
            background = self._sample_excerpt(pool.noise, frame_count)
            plans.append(MixingPlan(foreground, background, labels, False))
        return plans

    def plan_positive_stream(self, utterance: range, frame_count: int) -> MixingPlan:
        """Plan a validation stream that ends a second after the unchanged `utterance`."""
        labels = np.full(frame_count // STEP_FRAMES, NEGATIVE)
        indices = np.arange(utterance.start - MARGIN_FRAMES, utterance.stop + MARGIN_FRAMES)
        offset = max(0, frame_count - 100 - MARGIN_FRAMES - len(utterance))
        _label_positive(labels, offset + MARGIN_FRAMES, len(utterance))
        foreground = np.pad(indices, (offset, frame_count))[:frame_count]
        background = self._sample_excerpt(self._pool.noise, frame_count)
        return MixingPlan(foreground, background, labels, False)

    def _choose_utterance(self) -> range:
        source_index = -1 if self._rng.random() < _SYNTHETIC_PROBABILITY else 0
        return self._rng.choice(self._pool.positives[source_index])

    def _choose_speech_index(self) -> int:
        return -1 if self._rng.random() < _SYNTHETIC_PROBABILITY / 2 else 0

    def _sample_positive(self) -> Segments:
        utterance = self._choose_utterance()
        if self._uses_crossover and self._rng.random() < _CROSSOVER_PROBABILITY:
            return self._join_halves(utterance, self._choose_utterance())
        return self._join_halves(utterance, utterance)

    def _join_halves(self, first: range, second: range) -> Segments:
        """Return a margin, the start of `first` with the end of `second`, and another margin."""
        rng = self._rng
        cut = rng.uniform(0.3, 0.7) if self._uses_crossover else 0.5
        before, after = (rng.choice([2, rng.randint(2, MARGIN_FRAMES)]) for _ in range(2))
        speed = self._sample_speed()
        halves = [
            _change_speed(half, speed * rng.uniform(0.88, 1.12))
            for half in (first[: int(cut * len(first))], second[int(cut * len(second)) :])
        ]
        return [
            np.arange(first.start - before, first.start),
            np.concatenate(halves),
            np.arange(second.stop, second.stop + after),
        ]

    def _sample_near_miss(self) -> Segments:
        near_miss = self._rng.choice(self._pool.near_misses)
        return self._join_halves(near_miss, near_miss)

    def _sample_partial_word(self) -> Segments:
        rng = self._rng
        before, word, after = self._sample_positive()
        length = round(len(word) * rng.uniform(*_PARTIAL_WORD_FRACTIONS))
        if rng.random() < 0.7:
            filler = self._sample_speech_excerpt(len(word) - length)
        else:
            filler = self._sample_pause(len(word))
        prefix, suffix = word[:length], word[-length:]
        return rng.choice(
            [
                [before, prefix, filler, after],
                [before, prefix, filler, after],
                [before, filler, suffix, after],
                [before, filler, suffix, after],
                [before, word[::-1], after],
                [before, word[: length // 2], filler, word[-length // 2 :], after],
            ]
        )

    def _sample_speech(self) -> Segments:
        speech = self._pool.speech[self._choose_speech_index()]
        return [self._sample_excerpt(speech, self._rng.randint(60, 300), self._sample_speed())]

    def _sample_isolated_word(self) -> Segments:
        rng, speech_index = self._rng, self._choose_speech_index()
        speech, pauses = self._pool.speech[speech_index], self._pool.pauses[speech_index]
        start = rng.randrange(speech.start, speech.stop)
        positions = np.searchsorted(pauses, [start, start + rng.randint(30, 80)], "right")
        first, last = pauses[np.minimum(positions - [1, 0], len(pauses) - 1)]
        # An isolated word is slower than one in a sentence.
        word = _change_speed(range(first, min(last, first + 120) + 1), rng.uniform(0.6, 1.1))
        before = self._sample_pause(rng.randint(10, 40))
        return [before, word, self._sample_pause(rng.randint(20, 40))]

    def _sample_spliced_speech(self) -> Segments:
        rng = self._rng
        return [self._sample_speech_excerpt(rng.randint(10, 30)) for _ in range(rng.randint(2, 6))]

    def _sample_noise(self) -> Segments:
        frame_count = self._rng.randint(40, 200)
        return [self._sample_excerpt(self._pool.noise, frame_count, self._sample_speed())]

    def _sample_speech_excerpt(self, frame_count: int) -> np.ndarray:
        speech = self._pool.speech[self._choose_speech_index()]
        return self._sample_excerpt(speech, frame_count, self._sample_speed())

    def _sample_pause(self, frame_count: int) -> np.ndarray:
        source = self._pool.room_tone if self._rng.random() < 0.7 else range(1)
        return self._sample_excerpt(source, frame_count)

    def _sample_speed(self) -> float:
        return self._rng.triangular(_MIN_SPEED, _MAX_SPEED, 1)

    def _sample_excerpt(self, source: range, frame_count: int, speed: float = 1) -> np.ndarray:
        offsets = self._rng.randrange(len(source)) + (speed * np.arange(frame_count)).astype(int)
        return np.asarray(source.start + offsets % len(source))


def _change_speed(frames: range, speed: float) -> np.ndarray:
    return np.arange(frames.start, frames.stop - 0.5, speed).astype(int)


def _label_positive(labels: np.ndarray, start: int, frame_count: int) -> None:
    """Set `labels` to POSITIVE after an utterance at frame `start`, and IGNORED at nearby steps."""
    end = (start + frame_count) // STEP_FRAMES
    ignored_start = int(start + frame_count * (1 - _IGNORED_WORD_FRACTION)) // STEP_FRAMES
    window = labels[ignored_start : end + POSITIVE_STEPS + _IGNORED_STEPS_AFTER]
    window[window != POSITIVE] = IGNORED
    # A run is omitted if the end of the stream, or the previous run, would truncate it.
    if np.count_nonzero(labels[end : end + POSITIVE_STEPS] == IGNORED) == POSITIVE_STEPS:
        labels[end : end + POSITIVE_STEPS] = POSITIVE
