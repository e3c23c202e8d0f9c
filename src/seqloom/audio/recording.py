"""Read recordings as mono float samples, block by block, at any sample rate."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqloom.audio.decoding import BLOCK_SECONDS, decode_blocks
from seqloom.audio.segments import Segment
from seqloom.errors import SeqloomError, check_extra, check_range
from seqloom.files import StrPath

Samples = NDArray[np.float32]
Audio = StrPath | tuple[ArrayLike, int]
"""Holds a path, a `Segment` name, or samples ([frames] or [frames, channels]) and a rate."""

_MIN_RATE, _MAX_RATE, _MAX_CHANNELS = 1_000, 768_000, 64
_INVERTED_CORRELATION = -0.5
_MAX_OVERRUN_SECONDS = 0.5  # of a segment past the end of its file: times are often rounded up


@dataclass(frozen=True, eq=False)
class Recording:
    """Holds samples in memory, or names a file or segment that is decoded on each use."""

    name: str
    samples: Samples | None = None
    rate: int = 0  # of `samples`

    @classmethod
    def from_audio(cls, audio: Audio) -> Recording:
        """Wrap `audio`. A file is not opened yet."""
        check_extra("audio", "Reading audio", "soxr")
        if isinstance(audio, str | os.PathLike):
            return cls(os.fspath(audio))
        if not (
            isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | np.integer)
        ):
            raise SeqloomError("A recording is the path of a file, or a tuple (samples, rate).")
        name, rate = "the given samples", int(audio[1])
        check_rate(rate, name)
        return cls(name, _downmix(scale_samples(audio[0]), name), rate)

    @cached_property
    def seconds(self) -> float:
        """Return the duration. A file is decoded, because its header can be absent or wrong."""
        return self.measure_seconds()

    def measure_seconds(self, limit: float = math.inf) -> float:
        """Return the duration, or the first partial duration that exceeds `limit`."""
        if self.samples is not None:
            return len(self.samples) / self.rate
        seconds = 0.0
        for block, rate in self._iterate_native_blocks():
            if (seconds := seconds + len(block) / rate) > limit:
                break
        return seconds

    def iterate_blocks(self, rate: int) -> Iterator[Samples]:
        """Yield the samples in blocks, resampled to `rate`."""
        import soxr

        for native_rate, run in groupby(self._iterate_native_blocks(), itemgetter(1)):
            blocks = map(itemgetter(0), run)
            if native_rate == rate:
                yield from blocks
            else:
                resampler = soxr.ResampleStream(native_rate, rate, 1)
                yield from map(resampler.resample_chunk, blocks)
                yield resampler.resample_chunk(np.empty(0, np.float32), last=True)

    def read_samples(self, rate: int) -> Samples:
        return join_blocks(self.iterate_blocks(rate))

    def _iterate_native_blocks(self) -> Iterator[tuple[Samples, int]]:
        if self.samples is not None:
            size = BLOCK_SECONDS * self.rate
            for block in np.split(self.samples, range(size, len(self.samples), size)):
                yield block, self.rate
            return
        segment, position = Segment.parse_name(self.name), 0.0  # in seconds
        for channels, rate in decode_blocks(segment.path):  # [frames, channels]
            check_rate(rate, segment.path)
            first = round(min(max(0, (segment.start - position) * rate), len(channels)))
            last = round(min((segment.end - position) * rate, len(channels)))
            if first < last:
                yield _downmix(scale_samples(channels[first:last]), segment.path), rate
            if (position := position + len(channels) / rate) >= segment.end:
                break
        validate_segment(segment, position)


def join_blocks(blocks: Iterable[Samples]) -> Samples:
    return np.concatenate([np.empty(0, np.float32), *blocks])


def validate_segment(segment: Segment, file_seconds: float) -> None:
    """Raise unless `segment` lies within the first `file_seconds` of its file."""
    if not segment.is_valid:
        raise SeqloomError(f"{segment.name} does not end after it starts.")
    overruns = file_seconds + _MAX_OVERRUN_SECONDS < segment.end < math.inf
    if not segment.is_whole_file and (overruns or segment.start >= file_seconds):
        raise SeqloomError(
            f"{segment.name} runs past the end of its recording, which lasts {file_seconds:.2f} s. "
            "Times are in seconds; for clips that are already cut, rename the time columns."
        )


def check_rate(rate: int, name: str) -> None:
    check_range(f"The sample rate of {name}", rate, _MIN_RATE, _MAX_RATE)


class StreamDownmixer:
    """Averages the channels of a stream, after inverting those in opposite phase to the first.

    Each frame uses the correlation of the stream up to that frame, so the output does not depend
    on the chunk sizes.
    """

    def __init__(self) -> None:
        self._totals = np.zeros((1, 2, 0))  # the latest row of `totals` below

    def downmix_chunk(self, samples: Samples) -> Samples:
        """Convert finite samples, [frames] or [frames, channels], to [frames]."""
        if samples.ndim == 1 or samples.shape[1] == 1:
            return samples.reshape(-1)
        if self._totals.shape[2] != samples.shape[1]:
            self._totals = np.zeros((1, 2, samples.shape[1]))
        values = samples.astype(np.float64)
        terms = np.stack([values * values[:, :1], values * values], 1)
        totals = np.concatenate([self._totals, terms]).cumsum(0)  # [1 + frames, 2, channels]
        self._totals = totals[-1:].copy()
        products, energies = totals[1:, 0], totals[1:, 1]
        is_inverted = products < _INVERTED_CORRELATION * np.sqrt(energies * energies[:, :1])
        return np.asarray(np.where(is_inverted, -samples, samples).mean(1), np.float32)


def scale_samples(samples: ArrayLike) -> Samples:
    """Convert `samples` to float32, scaling the full range of an integer dtype to [-1, 1]."""
    array = np.asarray(samples)
    channels = array.shape[1] if array.ndim == 2 else 1
    if (
        array.dtype.kind not in "iuf"
        or array.ndim not in (1, 2)
        or not 0 < channels <= _MAX_CHANNELS
    ):
        raise SeqloomError(
            f"Samples are numbers, [frames] or [frames, channels], not {array.shape}."
        )
    if array.dtype.kind != "f" and array.itemsize == 8:
        raise SeqloomError(
            "64-bit integer samples have no known full scale. Give int16, or floats."
        )
    floats = array.astype(np.float32)
    if array.dtype.kind != "f":
        floats *= 2.0 ** (1 - 8 * array.itemsize)
    if array.dtype.kind == "u":
        floats -= 1
    return floats


def _downmix(samples: Samples, name: str) -> Samples:
    """Average [frames, channels] to [frames], first inverting channels that would cancel."""
    if not np.isfinite(samples).all():
        raise SeqloomError(f"Some samples of {name} are not finite numbers.")
    if samples.ndim == 1 or samples.shape[1] == 1:
        return samples.reshape(-1)
    channels = np.ascontiguousarray(samples.T)  # [channels, frames]
    # einsum runs on this thread; a matrix product would start BLAS's thread pool.
    norms = np.sqrt(np.einsum("cf,cf->c", channels, channels))
    reference = np.argmax(norms >= norms.max() / 2)  # the first loud channel, in every block
    products = np.einsum("cf,f->c", channels, channels[reference])
    is_inverted = products < _INVERTED_CORRELATION * norms * norms[reference]
    weights = np.where(is_inverted, -1, 1).astype(np.float32) / len(channels)
    mono: Samples = np.einsum("cf,c->f", channels, weights)
    return mono


def is_single_recording(inputs: object) -> bool:
    is_pair = isinstance(inputs, tuple) and len(inputs) == 2
    return isinstance(inputs, str | os.PathLike) or (is_pair and isinstance(inputs[1], Real))  # type: ignore[index]


def open_recordings(inputs: Any) -> list[Recording]:
    if is_single_recording(inputs) or (
        isinstance(inputs, np.ndarray) and inputs.dtype.kind in "iuf"
    ):
        raise SeqloomError("Give a list of recordings, each a path or a tuple (samples, rate).")
    return list(map(Recording.from_audio, inputs))
