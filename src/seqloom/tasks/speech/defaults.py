"""Chooses a speech model's settings from its recordings and budget. See docs/speech.md."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seqloom.config import NetworkConfig
from seqloom.data.batching import IndexArray
from seqloom.data.mel import FRAMES_PER_SECOND
from seqloom.data.tokenizer import is_closed_set
from seqloom.nn.speech import SUBSAMPLING
from seqloom.tasks.speech.spec import SpeechConfig
from seqloom.tasks.training.job import TrainingJob

CTC_WEIGHTS = {"ctc": 1.0, "joint": 0.7, "attention": 0.0}

# Width and encoder layers, in order of cost.
_NETWORK_SIZES = ((96, 2), (128, 2), (128, 3), (192, 3), (256, 3), (256, 4), (384, 4), (512, 5))
_FLOPS_UTILIZATION = 0.35  # the fraction of the peak rate that training achieves
# A network's size is measured in multiply-accumulates (MACs) per encoder frame.
_NON_RECURRENT_MACS = 150_000  # in the convolutions and the heads
_MIN_TRAINED_FRAMES_PER_MAC = 8  # with fewer, a smaller network does better
_MAX_MACS_PER_CORPUS_FRAME = 16
_MAX_EPOCHS, _UNBUDGETED_SECONDS = 150, 1_200
_MIN_WINDOW_SECONDS, _MAX_WINDOW_SECONDS = 6, 40


def choose_units(transcripts: Sequence[str]) -> str:
    """Choose whole words, which cannot be misspelled, if out-of-vocabulary words will be rare."""
    words = [word for text in transcripts for word in text.split(" ")]
    return "symbols" if is_closed_set(words) and len(words) >= 5 * len(set(words)) else "characters"


def choose_sample_rate(rates: Sequence[int]) -> int:
    """Choose 8 kHz for telephone speech, so that prediction excludes the bands that it lacks."""
    return 8_000 if rates and np.median(rates) < 16_000 else 16_000


def choose_window_seconds(frame_counts: IndexArray) -> int:
    seconds = math.ceil(1.5 * frame_counts.max() / FRAMES_PER_SECOND)
    return max(_MIN_WINDOW_SECONDS, min(seconds, _MAX_WINDOW_SECONDS))


def choose_config(
    frame_counts: IndexArray,
    token_counts: IndexArray,
    job: TrainingJob[SpeechConfig],
    fixed: Mapping[str, Any],
) -> SpeechConfig:
    """Complete the `fixed` settings, given each clip's spectrogram frames and target tokens."""
    budget, corpus_frames = job.measure_budget(), frame_counts.sum() / SUBSAMPLING

    def estimate_epochs(size: tuple[int, int]) -> float:
        flops = (budget.seconds or _UNBUDGETED_SECONDS) * _FLOPS_UTILIZATION * budget.flops
        epochs = flops / (6 * _count_macs(*size) * corpus_frames)
        return float(fixed.get("epochs") or min(_MAX_EPOCHS, epochs))

    def fits_budget(size: tuple[int, int]) -> bool:
        ratio = min(estimate_epochs(size) / _MIN_TRAINED_FRAMES_PER_MAC, _MAX_MACS_PER_CORPUS_FRAME)
        return bool(_count_macs(*size) <= corpus_frames * ratio)

    width, layers = size = next(filter(fits_budget, reversed(_NETWORK_SIZES)), _NETWORK_SIZES[0])
    epochs = estimate_epochs(size)
    batch_frames = round(0.8 * math.sqrt(budget.process_count * frame_counts.sum() * epochs), -2)
    tokens_per_frame = float(SUBSAMPLING * token_counts.sum() / frame_counts.sum())
    head = fixed.get("head", NetworkConfig.head)
    defaults = {
        "head": head,
        "width": width,
        "encoder_layers": layers,
        "dropout": 0.15 if epochs > 20 else 0.0,
        "batch_tokens": int(np.clip(batch_frames, 1_000, 30_000 if budget.uses_gpu else 10_000)),
        "learning_rate": round(0.005 * math.sqrt(128 / fixed.get("width", width)), 5),
        "weight_decay": 0.05,
        "most_epochs": _MAX_EPOCHS,
        "ctc_weight": CTC_WEIGHTS[head],
        "alpha": 0.7 if head == "attention" else 0.0,  # CTC already accounts for every frame
        "length_ratio": round(min(1.0, 3 * tokens_per_frame), 2),
    }
    return job.create_config(defaults, fixed)


def _count_macs(width: int, layers: int) -> int:
    return 6 * width * width * layers + _NON_RECURRENT_MACS
