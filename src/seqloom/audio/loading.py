"""Load many recordings in bounded memory, decoding each file once for all of its segments."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from seqloom.audio.recording import Recording, Samples, join_blocks, validate_segment
from seqloom.audio.segments import Segment
from seqloom.errors import SeqloomError

MAX_LOADED_SECONDS = 120  # a longer recording stays on disk and is streamed
_BATCH_SECONDS = 900  # 58 MB at 16 kHz

IndexedRecording = tuple[int, Recording | SeqloomError]
"""Holds an input's index, and its recording or the error that reading it gave."""


def load_batches(
    recordings: Sequence[Recording], rate: int, threads: int
) -> Iterator[dict[int, Recording | SeqloomError]]:
    """Yield `recordings` by index, in batches of about `_BATCH_SECONDS`, with `seconds` cached."""
    batch: dict[int, Recording | SeqloomError] = {}
    batch_seconds = 0.0
    for index, recording in _load_recordings(recordings, rate, threads):
        batch[index] = recording
        try:
            batch_seconds += recording.seconds if isinstance(recording, Recording) else 0
        except SeqloomError as error:
            batch[index] = error
        if batch_seconds >= _BATCH_SECONDS and len(batch) >= threads:
            yield batch
            batch, batch_seconds = {}, 0.0
    yield batch


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    check_deadline: Callable[[], object] = lambda: None,
) -> Iterator[Result | SeqloomError]:
    """Yield `function(item)` or its `SeqloomError` in order, with bounded read-ahead.

    `check_deadline` is called before each item, and its errors propagate.
    """

    def process_item(item: Item) -> Result | SeqloomError:
        check_deadline()
        return _capture_error(lambda: function(item))

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(process_item, items, buffersize=2 * threads)


def map_recordings[Result](
    function: Callable[[Recording], Result],
    recordings: Sequence[Recording],
    rate: int,
    threads: int,
    check_deadline: Callable[[], object] = lambda: None,
) -> list[Result | SeqloomError]:
    """Return the result of `function`, or the read error, for each of `recordings`."""
    results: dict[int, Result | SeqloomError] = {}
    indices: list[int] = []  # in the order of loading

    def iterate_readable_recordings() -> Iterator[Recording]:
        for index, recording in _load_recordings(recordings, rate, threads):
            if isinstance(recording, SeqloomError):
                check_deadline()
                results[index] = recording
            else:
                indices.append(index)
                yield recording

    outputs = list(map_in_threads(function, iterate_readable_recordings(), threads, check_deadline))
    results.update(zip(indices, outputs, strict=True))
    return [results[index] for index in range(len(recordings))]


def map_clips[Result](
    function: Callable[[Samples, str], Result],
    names: Iterable[str],
    rate: int,
    max_seconds: float,
    threads: int,
    check_deadline: Callable[[], object] = lambda: None,
) -> dict[str, Result | SeqloomError]:
    """Call `function(samples, name)` for each distinct clip in `names`.

    A clip that is empty or longer than `max_seconds` maps to a `SeqloomError`.
    """

    def process_clip(clip: Recording) -> Result:
        if not (seconds := clip.measure_seconds(max_seconds)):
            raise SeqloomError(f"{clip.name} is empty.")
        if seconds > max_seconds:
            raise SeqloomError(f"{clip.name} is over {max_seconds:,} s; cut it into shorter clips.")
        return function(clip.read_samples(rate), clip.name)

    distinct_names = list(dict.fromkeys(names))
    clips = list(map(Recording, distinct_names))
    results = map_recordings(process_clip, clips, rate, threads, check_deadline)
    return dict(zip(distinct_names, results, strict=True))


def _load_recordings(
    recordings: Sequence[Recording], rate: int, threads: int
) -> Iterator[IndexedRecording]:
    """Yield `recordings` with their indices, in unspecified order, with files decoded at `rate`.

    A recording over `MAX_LOADED_SECONDS` is yielded unloaded, so reading it can still raise.
    """
    whole_file_indices: list[int] = []
    segments_by_path = defaultdict[str, dict[int, Segment]](dict)
    for index, recording in enumerate(recordings):
        segment = Segment.parse_name(recording.name)
        if recording.samples is None and segment.end - segment.start <= MAX_LOADED_SECONDS:
            segments_by_path[segment.path][index] = segment
        else:
            whole_file_indices.append(index)

    loaded = map_in_threads(
        lambda i: _load_if_short(recordings[i], rate), whole_file_indices, threads
    )
    yield from zip(whole_file_indices, loaded, strict=True)
    for path, segments in segments_by_path.items():
        for index, samples in _cut_segments(path, segments, rate):
            if isinstance(samples, SeqloomError):
                yield index, samples
            else:
                yield index, Recording(recordings[index].name, samples, rate)


def _capture_error[Result](function: Callable[[], Result]) -> Result | SeqloomError:
    try:
        return function()
    except SeqloomError as error:
        return SeqloomError(str(error))  # a traceback would keep the decoded samples alive


def _load_if_short(recording: Recording, rate: int) -> Recording:
    if recording.samples is not None:
        return recording
    blocks, sample_count = [], 0
    for block in recording.iterate_blocks(rate):
        blocks.append(block)
        if (sample_count := sample_count + len(block)) > MAX_LOADED_SECONDS * rate:
            return recording
    return Recording(recording.name, join_blocks(blocks), rate)


def _cut_segments(
    path: str, segments: dict[int, Segment], rate: int
) -> Iterator[tuple[int, Samples | SeqloomError]]:
    """Extract `segments`, which may overlap, in one decoding pass over `path`."""
    blocks, file_error = Recording(path).iterate_blocks(rate), None
    buffered = deque[Samples]()
    buffer_start = buffer_end = 0  # in samples from the start of the file
    for index, segment in sorted(segments.items(), key=lambda item: item[1]):
        first, last = round(segment.start * rate), round(segment.end * rate)
        while True:
            while buffered and buffer_start + len(buffered[0]) <= first:
                buffer_start += len(buffered.popleft())
            if buffer_end >= last:
                break
            block = _capture_error(lambda: next(blocks, None))
            if isinstance(block, SeqloomError):
                file_error = block
            if block is None or isinstance(block, SeqloomError):
                break
            buffered.append(block)
            buffer_end += len(block)
        try:
            if file_error and buffer_end < last:
                raise file_error
            validate_segment(segment, buffer_end / rate if buffer_end < last else math.inf)
        except SeqloomError as error:
            yield index, error
        else:
            yield index, join_blocks(buffered)[first - buffer_start : last - buffer_start].copy()
