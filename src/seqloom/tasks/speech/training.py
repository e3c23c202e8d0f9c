"""Defines the training module of the speech recognition task."""

import logging
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqloom.audio.decoding import read_sample_rate
from seqloom.audio.loading import map_clips
from seqloom.audio.recording import Samples
from seqloom.audio.segments import Segment
from seqloom.data import augmentation
from seqloom.data.batching import IndexArray, PackedSequences, create_shuffled_batches
from seqloom.data.manifests import RECORDINGS, drop_errors, filter_usable_pairs, map_paths
from seqloom.data.mel import FRAMES_PER_SECOND, Spectrogram, compute_recording_spectrogram
from seqloom.data.pairs import Pairs
from seqloom.data.tokenizer import END, Tokenizer
from seqloom.errors import check_extra, format_count, format_list
from seqloom.inference.generator import Generator
from seqloom.limits import MAX_TRAINING_CLIP_SECONDS
from seqloom.metrics import Metric
from seqloom.nn.layers import create_step_rng
from seqloom.nn.speech import BLANK, SUBSAMPLING, SpeechNetwork
from seqloom.tasks.generation.training import (
    collate_tokens,
    compute_decoder_loss,
    create_constant_rule,
    describe_units,
    encode_texts,
    initialize_output_bias,
    score_best_rule,
    validate_generator,
)
from seqloom.tasks.speech import defaults
from seqloom.tasks.speech.backend import SpeechBackend, pad_spectrograms
from seqloom.tasks.speech.scores import select_checkpoint_metric
from seqloom.tasks.speech.spec import SpeechConfig, SpeechSpec
from seqloom.tasks.training.job import (
    TaskTrainingModule,
    TrainingJob,
    describe_networks,
    describe_plan,
    subsample_validation,
)
from seqloom.training.module import ValidationResult
from seqloom.training.schedule import Baseline

logger = logging.getLogger(__name__)

_CTC_LOSS_WEIGHTS = {"ctc": 1.0, "joint": 0.6, "attention": 0.5}
# Clips are concatenated and padded at random, so that a model of single words handles long files.
_CONCATENATION_PROBABILITY, _MAX_CONCATENATED_CLIP_FRAMES = 0.2, 600
_PADDING_PROBABILITY, _MAX_PAUSE_FRAMES = 0.3, 30
_MAX_NORMALIZATION_CLIPS = 1_000
_MAX_SAMPLE_RATE_PROBES = 200
_MAX_VALIDATION_CHARACTERS, _MAX_VALIDATION_ROWS = 12_000, 300

type SpeechJob = TrainingJob[SpeechConfig, SpeechSpec]


class SpeechBatch(NamedTuple):
    frames: Tensor  # [N, S, BANDS]
    frame_counts: Tensor  # [N]
    targets: Tensor  # [N, T]
    target_lengths: Tensor  # [N], without END


@dataclass(kw_only=True, eq=False)
class SpeechTrainingModule(TaskTrainingModule[SpeechSpec, SpeechNetwork, SpeechBatch]):
    """Trains one network on augmented spectrograms, with a CTC and an optional attention loss."""

    spectrograms: list[Spectrogram]
    targets: PackedSequences
    validation: Pairs
    validation_spectrograms: dict[str, Spectrogram]
    metric: Metric
    _mean_frame: Spectrogram = field(init=False, repr=False)  # [BANDS], fills masked regions

    def initialize_weights(self) -> None:
        (network,) = self.members
        sample = self.spectrograms[:: 1 + len(self.spectrograms) // _MAX_NORMALIZATION_CLIPS]
        frames = torch.from_numpy(np.concatenate(sample)).float()
        self._mean_frame = frames.mean(0).numpy()
        subsampler: Any = network.encoder.embedding
        subsampler.mean.copy_(frames.mean(0))
        subsampler.std.copy_(frames.std(0).nan_to_num().clamp(min=1))
        if network.decoder:
            initialize_output_bias(network.decoder, self.targets, len(self.spec.target))

    def sample_batches(self, rng: np.random.Generator) -> list[IndexArray]:
        lengths = np.array(list(map(len, self.spectrograms)))
        return create_shuffled_batches(lengths, lengths, self.spec.config.batch_tokens, rng)

    def count_loss_terms(self, indices: IndexArray) -> int:
        return int(self.targets.lengths[indices].sum())

    def collate_batch(self, indices: IndexArray, device: torch.device) -> SpeechBatch:
        rng, group_size = create_step_rng(), 1
        are_short = len(self.spectrograms[indices[-1]]) <= _MAX_CONCATENATED_CLIP_FRAMES
        if are_short and rng.random() < _CONCATENATION_PROBABILITY:
            group_size = int(rng.integers(2, 4))
        groups = np.array_split(rng.permutation(indices), max(1, len(indices) // group_size))
        spectrograms = [self._augment_clips(group, rng) for group in groups]
        transcripts = PackedSequences.from_lists(map(self._concatenate_targets, groups))
        return SpeechBatch(
            *pad_spectrograms(spectrograms, device),
            collate_tokens(transcripts, np.arange(len(groups)), device),
            torch.as_tensor(transcripts.lengths - 1),
        )

    def compute_loss(self, network: SpeechNetwork, batch: SpeechBatch) -> Tensor:
        config = self.spec.config
        memory, log_probs = network(batch.frames, batch.frame_counts)
        ctc_weight = _CTC_LOSS_WEIGHTS[config.head]
        loss = ctc_weight * nn.functional.ctc_loss(
            log_probs.transpose(0, 1),
            batch.targets,
            memory.mask.sum(1),
            batch.target_lengths,
            BLANK,
            "sum",
            zero_infinity=True,  # a sped-up clip may have too few frames for its transcript
        )
        if network.decoder is None:
            return loss
        return loss + (1 - ctc_weight) * compute_decoder_loss(
            network.decoder, memory, batch.targets, config.label_smoothing
        )

    def run_validation(self, device: torch.device, threads: int) -> ValidationResult:
        config, (network,) = self.spec.config, self.members
        backend = SpeechBackend(
            self.spec, network, device, config.ctc_weight, self.validation_spectrograms
        )
        generator = Generator(backend, threads, quiet=True)
        return validate_generator(generator, self.validation, config.search, self.metric)

    def score_baseline(self) -> Baseline:
        rules = {
            "an empty transcript": lambda _: "",
            **create_constant_rule(self.targets, self.spec.target),
        }
        return score_best_rule(rules, self.validation, self.metric)

    def _augment_clips(self, indices: IndexArray, rng: np.random.Generator) -> Spectrogram:
        """Return the clips at `indices` as one padded, perturbed and masked spectrogram."""
        segments = []
        for clip in (self.spectrograms[index].astype(np.float32) for index in indices):
            if len(indices) > 1 or rng.random() < _PADDING_PROBABILITY:
                before, after = rng.integers(_MAX_PAUSE_FRAMES, size=2)
                pause = augmentation.generate_pause(clip, before + after, rng)
                segments += [pause[:before], clip, pause[before:]]
            else:
                segments.append(clip)
        spectrogram = augmentation.perturb_spectrogram(np.concatenate(segments), rng)
        augmentation.apply_masks(spectrogram, self._mean_frame, rng)
        return spectrogram

    def _concatenate_targets(self, indices: IndexArray) -> list[int]:
        target = self.spec.target
        space = [target.ids[" "]] if target.units == ("characters",) and " " in target.ids else []
        transcripts = (ids[: ids.index(END)] for ids in self.targets.pad_rows(indices).tolist())
        return [token for ids in transcripts for token in (*space, *ids)][len(space) :]


def create_training_module(job: SpeechJob) -> SpeechTrainingModule:
    check_extra("audio", "Speech", "av", "soxr")
    training, validation, fingerprint = job.read_split()
    validation = subsample_validation(
        validation, max_characters=_MAX_VALIDATION_CHARACTERS, max_rows=_MAX_VALIDATION_ROWS
    )
    initial_spec = job.initial_spec
    if initial_spec:
        rate = initial_spec.rate
    else:
        rate = defaults.choose_sample_rate(_read_sample_rates(training, job))
    training, spectrograms = _compute_spectrograms(training, rate, job)
    validation, validation_spectrograms = _compute_spectrograms(validation, rate, job)
    fixed = job.collect_fixed_settings()
    if initial_spec:
        target = initial_spec.target
    else:
        fixed = {"target_units": defaults.choose_units(training.targets), "subwords": 300} | fixed
        text_config = job.create_config({}, fixed)
        target = Tokenizer.from_texts(
            training.targets, [text_config.target_units], text_config.subwords
        )
    targets = encode_texts(training.targets, target, job)

    frame_counts = np.array(list(map(len, spectrograms)))
    is_too_short = _count_min_ctc_frames(targets) > np.ceil(frame_counts / SUBSAMPLING)
    reason = f"too short for its transcript, at {FRAMES_PER_SECOND // SUBSAMPLING} units a second"
    reason += (
        f" ({format_list([training.sources[index] for index in np.flatnonzero(is_too_short)])})"
    )
    training = training.skip_rows(is_too_short.tolist(), reason)
    selected_indices = np.flatnonzero(~is_too_short)
    frame_counts, targets = frame_counts[selected_indices], targets.select_rows(selected_indices)
    config = defaults.choose_config(frame_counts, targets.lengths, job, fixed)
    initial_window_seconds = initial_spec.window_seconds if initial_spec else 0
    window_seconds = max(defaults.choose_window_seconds(frame_counts), initial_window_seconds)
    minutes = frame_counts.sum() / FRAMES_PER_SECOND / 60
    logger.info(f"Input:  {minutes:,.1f} min of audio, at {rate:,} Hz")
    logger.info(f"Output: {describe_units(target, training.targets[0])}")
    layers = format_count(config.encoder_layers, "layer")
    logger.info(describe_networks(config, layers, f"{config.head} head"))
    logger.info(describe_plan(config, "frames"))
    metric = select_checkpoint_metric(target.units)
    return SpeechTrainingModule(
        spec=SpeechSpec(config, job.table.columns, target, rate, window_seconds),
        fingerprint=fingerprint,
        metric_name=metric.name,
        initial_weights=job.initial_weights,
        spectrograms=[spectrograms[index] for index in selected_indices],
        targets=targets,
        validation=validation,
        validation_spectrograms=dict(zip(validation.sources, validation_spectrograms, strict=True)),
        metric=metric,
    )


def _read_sample_rates(pairs: Pairs, job: SpeechJob) -> list[int]:
    """Return the sample rates of an evenly spaced subset of the readable utterances."""
    names = pairs.sources[:: 1 + len(pairs) // _MAX_SAMPLE_RATE_PROBES]
    paths = [Segment.parse_name(name).path for name in names]
    rates = map_paths(paths, read_sample_rate, job.threads, job.check_deadline)
    return [rate for path in paths if isinstance(rate := rates[path], int)]


def _compute_spectrograms(
    pairs: Pairs, rate: int, job: SpeechJob
) -> tuple[Pairs, list[Spectrogram]]:
    """Return the usable `pairs` and their spectrograms at the sample rate `rate`."""

    def compute_spectrogram(samples: Samples, name: str) -> Spectrogram:
        return compute_recording_spectrogram(samples, rate).astype(np.float16)

    results = map_clips(
        compute_spectrogram,
        pairs.sources,
        rate,
        MAX_TRAINING_CLIP_SECONDS,
        job.threads,
        job.check_deadline,
    )
    pairs = filter_usable_pairs(pairs, spectrograms := drop_errors(results, RECORDINGS))
    return pairs, [spectrograms[name] for name in pairs.sources]


def _count_min_ctc_frames(targets: PackedSequences) -> IndexArray:
    """Count a frame for each token of `targets`, and a blank frame between repeated tokens."""
    is_repeat = np.append(targets.ids[1:] == targets.ids[:-1], False)
    repeat_counts: IndexArray = np.add.reduceat(is_repeat, targets.starts, dtype=np.int64)
    return targets.lengths - 1 + repeat_counts
