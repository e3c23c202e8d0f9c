"""Lists and opens the user's input recordings for a wake word."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from seqloom.audio.loading import map_clips, map_recordings
from seqloom.audio.recording import Recording, Samples
from seqloom.data.inputs import read_paths
from seqloom.data.manifests import RECORDINGS, drop_errors
from seqloom.data.options import TableOptions
from seqloom.detect.events import RATE
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_TRIGGER_CLIP_SECONDS


def list_recording_paths(sources: Any, table: TableOptions) -> list[str]:
    """Return the distinct recording paths in `sources`: files, directories and tables."""
    if sources is None:
        sources = []
    items = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise SeqloomError("Give recordings as the paths of files, directories or tables.")
    paths = read_paths(items, RECORDINGS, table)
    return list({os.path.realpath(path): path for path in paths}.values())


def open_background_recordings(
    sources: Any,
    positive_paths: list[str],
    threads: int,
    check_deadline: Callable[[], object] = lambda: None,
) -> dict[Recording, float]:
    """Return the readable recordings of negatives or noise in `sources`, with their durations."""
    paths = list_recording_paths(sources, TableOptions())
    if overlap := {*map(os.path.realpath, paths)} & {*map(os.path.realpath, positive_paths)}:
        raise SeqloomError(f"{min(overlap)} is given both as the word and as other sound.")
    recordings = list(map(Recording.from_audio, paths))
    results = map_recordings(Recording.measure_seconds, recordings, RATE, threads, check_deadline)
    durations = drop_errors(dict(zip(paths, results, strict=True)), RECORDINGS)
    return {Recording(name): seconds for name, seconds in durations.items() if seconds}


def map_utterance_clips[Result](
    function: Callable[[Samples, str], Result],
    names: Iterable[str],
    threads: int,
    check_deadline: Callable[[], object] = lambda: None,
) -> dict[str, Result]:
    """Call `function(samples, name)` for each clip in `names`. Skip and report unusable clips."""
    results = map_clips(function, names, RATE, MAX_TRIGGER_CLIP_SECONDS, threads, check_deadline)
    return drop_errors(results, RECORDINGS)
