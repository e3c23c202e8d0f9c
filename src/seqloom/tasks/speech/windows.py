"""Computes the CTC frames of a recording of any length from overlapping windows."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
import torch

from seqloom.audio.recording import Recording, Samples

_MAX_OVERLAP_SECONDS = 4


class AcousticModel(Protocol):
    """Defines what the CTC decoder requires of a speech model."""

    rate: int
    samples_per_frame: int
    window_seconds: int
    blank: int
    device: torch.device

    @property
    def labels(self) -> list[str]: ...

    def compute_log_probs(self, samples: Samples) -> np.ndarray:
        """Return the log-probabilities [frames, labels] of `samples`."""


def stream_ctc_frames(model: AcousticModel, recording: Recording) -> Iterator[np.ndarray]:
    """Yield consecutive blocks of log-probabilities [frames, labels] for `recording`."""
    overlap_seconds = min(model.window_seconds / 3, _MAX_OVERLAP_SECONDS)
    hop = int(
        (model.window_seconds - overlap_seconds) * model.rate / model.samples_per_frame
    )  # frames
    blocks, window_size = recording.iterate_blocks(model.rate), model.window_seconds * model.rate
    windows = map(
        model.compute_log_probs, _slide_windows(blocks, window_size, hop * model.samples_per_frame)
    )
    previous, start = next(windows), 0
    for current in windows:
        overlap_frames = min(len(previous) - hop, len(current))
        cut = _find_cut_frame(
            previous[hop : hop + overlap_frames], current[:overlap_frames], model.blank
        )
        yield previous[start : hop + cut]
        previous, start = current, cut
    yield previous[start:]


def _slide_windows(blocks: Iterable[Samples], window_size: int, hop: int) -> Iterator[Samples]:
    buffer = np.empty(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) > window_size:
            yield buffer[:window_size]
            buffer = buffer[hop:]
    yield buffer


def _find_cut_frame(previous: np.ndarray, current: np.ndarray, blank: int) -> int:
    """Return the frame near the middle of the overlap that is furthest from any label.

    `previous` and `current` may emit the same label a few frames apart. A cut between the two
    frames would drop or duplicate the label.
    """
    label_probabilities = 1 - np.exp(np.minimum(previous[:, blank], current[:, blank]))
    quarter = len(label_probabilities) // 4
    kernel = np.exp(-np.abs(np.linspace(-5, 5, 2 * quarter + 1)))
    return quarter + int(np.convolve(label_probabilities, kernel, "valid").argmin())
