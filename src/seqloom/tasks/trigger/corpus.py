"""Reads, synthesizes and splits the training audio of a wake word."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from seqloom.audio.loading import map_recordings
from seqloom.audio.recording import Recording, Samples
from seqloom.audio.segments import Segment
from seqloom.audio.voices import ENGLISH_VOICES, ESPEAK
from seqloom.data.manifests import RECORDINGS, drop_errors
from seqloom.data.mel import FRAMES_PER_SECOND, Spectrogram
from seqloom.detect.events import RATE
from seqloom.detect.streams import Utterance, generate_pink_noise
from seqloom.errors import SeqloomError, format_count
from seqloom.limits import MAX_TRIGGER_TRAINING_HOURS, MAX_TRIGGER_WORD_SECONDS
from seqloom.tasks.training.job import TrainingJob
from seqloom.tasks.trigger.feature_pool import (
    FeaturePool,
    UtteranceFeatures,
    concatenate_frames,
    extract_features,
)
from seqloom.tasks.trigger.inputs import (
    list_recording_paths,
    map_utterance_clips,
    open_background_recordings,
)
from seqloom.tasks.trigger.synthesis import SyntheticAudio, synthesize_audio

logger = logging.getLogger(__name__)

_VALIDATION_STRIDE, _SPLIT_BLOCK_COUNT = 7, 21
_MIN_UTTERANCES, _SUFFICIENT_UTTERANCES, _MAX_CODEC_UTTERANCES = 5, 30, 300
_MIN_SPEECH_SECONDS = 10
_LONG_DURATION_RATIO, _MIN_DURATION_RATIO, _MAX_DURATION_RATIO = 1.5, 0.45, 2.0  # to the median
_FULL_SYNTHESIS_MINUTES, _MIN_SYNTHESIS_SCALE = 10, 0.2
_SPEECH_SCALE_WITHOUT_NEGATIVES = 2.5
_GENERATED_NOISE_SECONDS, _GENERATED_NOISE_FRACTION = 30, 0.1


@dataclass(frozen=True, kw_only=True)
class TriggerCorpus:
    """Holds the training and validation audio, and the statistics that settings depend on."""

    training: FeaturePool
    validation: FeaturePool
    fingerprint: str
    utterance_frame_counts: list[int]
    validation_negative_frames: int  # of recorded negatives
    has_few_speakers: bool
    can_measure_misses: bool  # validation has enough recorded utterances


def read_corpus(job: TrainingJob) -> TriggerCorpus:
    inputs = job.auxiliary_inputs
    paths, validation_paths = (
        list_recording_paths(job.data, job.table),
        list_recording_paths(job.valid, job.table),
    )
    held_out = set(map(os.path.realpath, validation_paths))  # may be a directory inside the data
    paths = [path for path in paths if os.path.realpath(path) not in held_out]
    _validate_inputs(paths, inputs)
    negatives, noise = (
        open_background_recordings(
            inputs.get(name), paths + validation_paths, job.threads, job.check_deadline
        )
        for name in ("negatives", "noise")
    )
    if sum([*negatives.values(), *noise.values()]) > 3_600 * MAX_TRIGGER_TRAINING_HOURS:
        raise SeqloomError(
            f"Give at most {MAX_TRIGGER_TRAINING_HOURS} hours of negatives and noise."
        )
    fingerprint = _compute_fingerprint(paths + validation_paths, [*negatives, *noise], inputs)
    job.check_fingerprint(fingerprint)

    recorded = _read_utterances(paths, job)
    has_few_speakers = len(recorded) < _SUFFICIENT_UTTERANCES
    # A few recordings are all used for training if synthetic utterances can validate instead.
    if validation_paths or (has_few_speakers and "phrase" in inputs):
        positives = recorded, _read_utterances(validation_paths, job)
    else:
        positives = _split_items(recorded)
    speech, noise_frames = _read_frames(list(negatives), job), _read_frames(list(noise), job)
    logger.info(
        f"Others: {_format_minutes(speech)} of negatives, {_format_minutes(noise_frames)} of noise"
    )
    synthetic = _synthesize_phrase(job, has_negatives=bool(negatives))
    utterances = recorded + synthetic.positives
    if len(utterances) < _MIN_UTTERANCES or not (positives[0] or synthetic.positives):
        raise SeqloomError(
            f"Training needs {_MIN_UTTERANCES} utterances of the word, or its --phrase."
        )
    if len(speech) + sum(map(len, synthetic.speech)) < _MIN_SPEECH_SECONDS * FRAMES_PER_SECOND:
        raise SeqloomError(f"The negatives hold under {_MIN_SPEECH_SECONDS} s of sound.")

    speech_splits = _split_frames(speech)
    splits = zip(
        zip(positives, _split_items(synthetic.positives), strict=True),
        _split_items(synthetic.near_misses),
        zip(speech_splits, _split_frames(concatenate_frames(synthetic.speech)), strict=True),
        _split_noise(noise_frames),
        strict=True,
    )
    training, validation = (FeaturePool.from_features(*split) for split in splits)
    return TriggerCorpus(
        training=training,
        validation=validation,
        fingerprint=fingerprint,
        utterance_frame_counts=[utterance.frame_count for utterance in utterances],
        validation_negative_frames=len(speech_splits[1]),
        has_few_speakers=has_few_speakers,
        can_measure_misses=len(positives[1]) >= _SUFFICIENT_UTTERANCES,
    )


def _validate_inputs(paths: list[str], inputs: Mapping[str, Any]) -> None:
    if "phrase" in inputs:
        return
    if unused_names := sorted(inputs.keys() & {"voices", "language"}):
        raise SeqloomError(f"--{unused_names[0]} is for synthesising a --phrase.")
    if not paths or "negatives" not in inputs:
        raise SeqloomError(
            "Give recordings of the word and --negatives, recordings of other speech; or give "
            "its text with --phrase, and what is missing is synthesised."
        )


def _read_utterances(paths: list[str], job: TrainingJob) -> list[UtteranceFeatures]:
    """Return the utterances at `paths`, except those whose duration is far from the median."""
    if not paths:
        return []
    durations = map_utterance_clips(
        _measure_utterance_seconds, paths, job.threads, job.check_deadline
    )
    median_seconds = median(durations.values())
    if median_seconds > MAX_TRIGGER_WORD_SECONDS:
        raise SeqloomError(
            f"The sound in these recordings lasts about {median_seconds:.1f} s, and a trigger word "
            f"at most {MAX_TRIGGER_WORD_SECONDS} s. Each recording should hold one utterance of it."
        )
    codec_paths = set(paths[:: 1 + len(paths) // _MAX_CODEC_UTTERANCES])

    def extract_utterance(samples: Samples, path: str) -> UtteranceFeatures:
        utterance = Utterance.from_samples(samples, path, _LONG_DURATION_RATIO * median_seconds)
        if not _MIN_DURATION_RATIO <= utterance.seconds / median_seconds <= _MAX_DURATION_RATIO:
            raise SeqloomError(
                f"The sound in {path} lasts {utterance.seconds:.1f} s, and the median is "
                f"{median_seconds:.1f} s."
            )
        return UtteranceFeatures.from_utterance(utterance, apply_codecs=path in codec_paths)

    utterances = map_utterance_clips(extract_utterance, durations, job.threads, job.check_deadline)
    logger.info(
        f"Word:   {format_count(len(utterances), 'utterance')} of about {median_seconds:.1f} s"
    )
    return list(utterances.values())


def _measure_utterance_seconds(samples: Samples, name: str) -> float:
    return Utterance.from_samples(samples, name).seconds


def _read_frames(recordings: list[Recording], job: TrainingJob) -> Spectrogram:
    results = map_recordings(extract_features, recordings, RATE, job.threads, job.check_deadline)
    names = [recording.name for recording in recordings]
    spectrograms = drop_errors(dict(zip(names, results, strict=True)), RECORDINGS)
    return concatenate_frames(list(spectrograms.values()))


def _synthesize_phrase(job: TrainingJob, *, has_negatives: bool) -> SyntheticAudio:
    inputs = job.auxiliary_inputs
    if "phrase" not in inputs:
        return SyntheticAudio([], [], [])
    language = inputs.get("language", "en-us")
    english_voices = ENGLISH_VOICES[::-1] if language.startswith("en") else ()
    voices = inputs.get("voices") or [*english_voices, ESPEAK, ESPEAK]
    minutes = job.overrides.get("minutes") or _FULL_SYNTHESIS_MINUTES
    audio = synthesize_audio(
        inputs["phrase"],
        language,
        [voices] if isinstance(voices, str) else voices,
        scale=max(_MIN_SYNTHESIS_SCALE, min(1, minutes / _FULL_SYNTHESIS_MINUTES)),
        speech_scale=1 if has_negatives else _SPEECH_SCALE_WITHOUT_NEGATIVES,
        seed=job.overrides.get("seed", 1),
        threads=job.threads,
        check_deadline=job.check_deadline,
    )
    logger.info(
        f"Voices: {len(audio.positives):,} utterances, {len(audio.near_misses):,} near misses and "
        f"{_format_minutes(concatenate_frames(audio.speech))} of other speech"
    )
    return audio


def _split_items[Item](items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Split `items` into a training set and a validation set."""
    training = [item for index, item in enumerate(items) if index % _VALIDATION_STRIDE != 1]
    return training, list(items[1::_VALIDATION_STRIDE])


def _split_frames(frames: Spectrogram) -> tuple[Spectrogram, Spectrogram]:
    """Split `frames` in long blocks, because adjacent files tend to share a speaker."""
    training, validation = _split_items(np.array_split(frames, _SPLIT_BLOCK_COUNT))
    return concatenate_frames(training), concatenate_frames(validation)


def _split_noise(frames: Spectrogram) -> list[Spectrogram]:
    """Split the recorded noise in `frames`, and add generated noise to both parts."""
    generated = extract_features(
        Recording.from_audio((generate_pink_noise(_GENERATED_NOISE_SECONDS), RATE))
    )
    repeat_count = 1 + int(_GENERATED_NOISE_FRACTION * len(frames) / len(generated))
    generated = np.tile(generated, (repeat_count, 1))
    splits = zip(_split_frames(frames), _split_frames(generated), strict=True)
    return list(map(concatenate_frames, splits))


def _format_minutes(frames: Spectrogram) -> str:
    return f"{len(frames) / FRAMES_PER_SECOND / 60:,.1f} min"


def _compute_fingerprint(
    positive_paths: list[str], recordings: list[Recording], inputs: Mapping[str, Any]
) -> str:
    files = []
    for name in [*positive_paths, *(recording.name for recording in recordings)]:
        path = Segment.parse_name(name).path
        files.append((os.path.basename(name), os.path.exists(path) and os.path.getsize(path)))
    texts = [inputs.get(name) for name in ("phrase", "language", "voices")]
    return hashlib.sha256(ascii([files, texts]).encode()).hexdigest()
