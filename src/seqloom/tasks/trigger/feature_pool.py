"""Holds all the audio that training streams are mixed from, as one level-normalized spectrogram."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from seqloom.audio.recording import Recording, Samples
from seqloom.data.mel import (
    BANDS,
    FLOOR,
    FRAMES_PER_SECOND,
    Spectrogram,
    compute_loudness,
    compute_recording_spectrogram,
)
from seqloom.detect.events import RATE
from seqloom.detect.streams import Utterance

MARGIN_FRAMES = 30  # on each side of an utterance

_HOP_SAMPLES = RATE // FRAMES_PER_SECOND
_CODECS = ("OGG", "OPUS", 0.95), ("MP3", "MPEG_LAYER_III", 0.8)  # container, codec, compression
# These levels are relative to the loud frames.
_MIN_SOUND_LEVEL, _MAX_ROOM_TONE_LEVEL, _MAX_PAUSE_LEVEL = -9.0, -4.5, -3.5


class UtteranceFeatures(NamedTuple):
    """Holds the spectrograms of one utterance, with `MARGIN_FRAMES` on each side."""

    versions: list[Spectrogram]  # the original, and then any that passed through a codec
    room_tone: Spectrogram  # the quiet frames around it

    @classmethod
    def from_utterance(cls, utterance: Utterance, *, apply_codecs: bool) -> Self:
        padded = np.pad(utterance.samples, (MARGIN_FRAMES + 5) * _HOP_SAMPLES)[5 * _HOP_SAMPLES :]
        samples = padded[utterance.start : utterance.end + 2 * MARGIN_FRAMES * _HOP_SAMPLES]
        versions = [samples]
        if apply_codecs:
            versions += [_apply_codec(samples, *codec) for codec in _CODECS]
        start, end = utterance.start // _HOP_SAMPLES, utterance.end // _HOP_SAMPLES
        frames = compute_recording_spectrogram(utterance.samples, RATE)
        context = np.delete(frames, slice(max(0, start - 10), end + 15), 0)
        room_tone = context[compute_loudness(context) < _MAX_ROOM_TONE_LEVEL]
        return cls(list(map(_compute_features, versions)), room_tone.astype(np.float16))

    @property
    def frame_count(self) -> int:
        return len(self.versions[0]) - 2 * MARGIN_FRAMES


@dataclass(frozen=True)
class FeaturePool:
    """Holds `frames`, of which frame 0 is silence, and the index ranges of each kind of audio."""

    frames: Spectrogram
    positives: list[list[range]]  # recorded utterances, then synthesized ones; empty lists omitted
    near_misses: list[range]
    speech: list[range]  # recorded, then synthesized, likewise
    pauses: list[np.ndarray]  # for each range of speech, the quiet frames between its words
    noise: range
    room_tone: range

    @classmethod
    def from_features(
        cls,
        positives: Sequence[Sequence[UtteranceFeatures]],
        near_misses: Sequence[UtteranceFeatures],
        speech: Sequence[Spectrogram],
        noise: Spectrogram,
    ) -> Self:
        silence: Spectrogram = np.full((1, BANDS), FLOOR, np.float16)
        blocks, offset = [silence], 1

        def append_frames(frames: Spectrogram, margin: int = 0) -> range:
            nonlocal offset
            blocks.append(frames)
            offset += len(frames)
            return range(offset - len(frames) + margin, offset - margin)

        def append_utterances(utterances: Sequence[UtteranceFeatures]) -> list[range]:
            versions = (version for utterance in utterances for version in utterance.versions)
            return [append_frames(version, MARGIN_FRAMES) for version in versions]

        positive_ranges = [append_utterances(source) for source in positives if source]
        near_miss_ranges = append_utterances(near_misses)
        speech = [source for source in speech if len(source)]
        speech_ranges = list(map(append_frames, speech))
        pauses = [
            span.start + _find_pauses(source)
            for span, source in zip(speech_ranges, speech, strict=True)
        ]
        noise_range = append_frames(noise)
        room_tones = [utterance.room_tone for source in positives for utterance in source]
        room_tone_range = append_frames(np.concatenate([silence, *room_tones]))
        return cls(
            np.concatenate(blocks),
            positive_ranges,
            near_miss_ranges,
            speech_ranges,
            pauses,
            noise_range,
            room_tone_range,
        )


def extract_features(recording: Recording) -> Spectrogram:
    """Return the frames of `recording`, normalized by block, without long digital silence."""
    frames = concatenate_frames(
        [_compute_features(block) for block in recording.iterate_blocks(RATE) if len(block)]
    )
    window = np.ones(2 * MARGIN_FRAMES + 1)
    sound_counts = np.convolve(compute_loudness(frames) > _MIN_SOUND_LEVEL, window)
    selected_frames: Spectrogram = frames[sound_counts[MARGIN_FRAMES:-MARGIN_FRAMES] > 0]
    return selected_frames


def concatenate_frames(spectrograms: Sequence[Spectrogram]) -> Spectrogram:
    """Concatenate `spectrograms`, which may be empty, into [T, BANDS]."""
    return np.concatenate([np.empty((0, BANDS), np.float16), *spectrograms])


def _compute_features(samples: Samples) -> Spectrogram:
    return compute_recording_spectrogram(samples, RATE).astype(np.float16)


def _apply_codec(samples: Samples, container: str, codec: str, compression: float) -> Samples:
    import soundfile

    file = io.BytesIO()
    scaled = samples / (2 * np.abs(samples).max())
    soundfile.write(file, scaled, RATE, codec, format=container, compression_level=compression)
    decoded: Samples = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]
    return np.pad(decoded, (0, len(samples)))[: len(samples)]


def _find_pauses(speech: Spectrogram) -> np.ndarray:
    levels = compute_loudness(speech)
    is_minimum = (levels <= np.roll(levels, 1)) & (levels < np.roll(levels, -1))
    # Continuous sound has no pause, so one is also assumed every two seconds.
    is_periodic = np.arange(len(levels)) % (2 * FRAMES_PER_SECOND) == 0
    return np.flatnonzero(is_minimum & (levels < _MAX_PAUSE_LEVEL) | is_periodic)
