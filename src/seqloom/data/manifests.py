"""Locate the files of recordings and images, and skip those that cannot be used."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from seqloom.audio.loading import map_in_threads
from seqloom.audio.segments import Segment
from seqloom.data.pairs import Pairs
from seqloom.errors import SeqloomError, warn

_CAPTION_NUMBER = re.compile(r"#\d+$")  # Flickr8k's photo.jpg#0
_SAMPLE_NAMES = 20


class Modality(NamedTuple):
    noun: str
    formats: str
    suffixes: str

    def matches_suffix(self, path: str | Path) -> bool:
        return Path(path).suffix.lower() in self.suffixes.split()


RECORDINGS = Modality(
    "recording",
    "WAV, FLAC, Ogg, MP3, M4A, MP4 or WebM",
    ".wav .flac .ogg .oga .opus .mp3 .aif .aiff .m4a .m4b .aac .webm .weba .mp4 .mov .mkv .mka "
    ".3gp .amr .wma .caf .au .sph .w64 .avi .mpg .mpeg",
)
IMAGES = Modality(
    "image",
    "JPEG, PNG, WebP or HEIC",
    ".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .avif .heic .heif .hif",
)


def resolve_pair_paths(pairs: Pairs, manifest_path: str | None, modality: Modality) -> Pairs:
    directory, paths = locate_manifest_files(pairs.sources, manifest_path, modality)
    return replace(pairs, sources=paths, directory=directory)


def locate_manifest_files(
    names: list[str], manifest_path: str | None, modality: Modality
) -> tuple[str, list[str]]:
    """Return the base directory of the `names` in `manifest_path`, and their resolved paths."""
    if modality is IMAGES:
        names = [_CAPTION_NUMBER.sub("", name) for name in names]
    return locate_names(
        names, _list_likely_directories(manifest_path, modality) if manifest_path else [""]
    )


def locate_names(names: list[str], directories: list[str]) -> tuple[str, list[str]]:
    """Return the first of `directories` that contains any of `names`, and the resolved paths."""

    def contains_files(directory: str) -> bool:
        paths = (_locate_file(name, directory) for name in names[:_SAMPLE_NAMES])
        return any(os.path.isfile(Segment.parse_name(path).path) for path in paths)

    directory = next(filter(contains_files, directories), directories[0])
    paths = {name: _locate_file(name, directory) for name in set(names)}
    return directory, [paths[name] for name in names]


def _list_likely_directories(manifest_path: str, modality: Modality) -> list[str]:
    """Return the parent of `manifest_path`, then the media directories of common corpora."""
    parent, name = os.path.split(manifest_path)
    if modality is RECORDINGS:
        return [parent, *(os.path.join(parent, child) for child in ("clips", "wavs", "audio"))]
    split = name.removeprefix("captions_").partition(".")[0]  # as in captions_val2017.json
    children = [split, os.path.join("images", split)] if name.startswith("captions_") else []
    children += ["images", "Images", "Flicker8k_Dataset", "flickr30k_images", "flickr30k-images"]
    return [parent, *(os.path.join(parent, up, c) for up in ("", os.pardir) for c in children)]


def _locate_file(name: str, directory: str) -> str:
    """Return the path of `name`, also trying forward slashes and both Unicode normal forms."""
    posix_name = name.replace("\\", "/")
    spellings = [
        name,
        posix_name,
        *(unicodedata.normalize(form, posix_name) for form in ("NFC", "NFD")),
    ]
    paths = (os.path.join(directory, spelling) for spelling in spellings)
    return next(filter(os.path.exists, paths), os.path.join(directory, posix_name))


def list_files(directory: str) -> list[str]:
    """Return the files in and below `directory` sorted by name, excluding hidden files."""
    paths = []
    for parent, children, names in Path(directory).walk():
        # macOS leaves a hidden ._name.wav beside each file that it copies.
        children[:] = [name for name in children if not name.startswith(".")]
        relative_parent = parent.relative_to(directory)
        paths += [relative_parent / name for name in names if not name.startswith(".")]
    return [os.path.join(directory, path) for path in sorted(paths)]


def expand_directories(paths: Iterable[str], modality: Modality) -> list[str]:
    """Replace each directory with the files of `modality` in and below it."""
    expanded_paths = []
    for path in paths:
        files = (
            list(filter(modality.matches_suffix, list_files(path)))
            if os.path.isdir(path)
            else [path]
        )
        if not files:
            raise SeqloomError(f"There are no {modality.formats} files in {path}.")
        expanded_paths += files
    return expanded_paths


def map_paths[Result](
    paths: Iterable[str],
    function: Callable[[str], Result],
    threads: int,
    check_deadline: Callable[[], object] = lambda: None,
) -> dict[str, Result | SeqloomError]:
    """Map each distinct path to `function(path)`, or to the error that the call raised."""
    distinct_paths = list(dict.fromkeys(paths))
    results = map_in_threads(function, distinct_paths, threads, check_deadline)
    return dict(zip(distinct_paths, results, strict=True))


def drop_errors[Result](
    results: dict[str, Result | SeqloomError], modality: Modality, max_error_fraction: float = 0.5
) -> dict[str, Result]:
    """Return the `results` that are not errors, and emit a warning for each distinct error.

    Raise if all results, or more than `max_error_fraction` of them, are errors.
    """
    errors = {path: error for path, error in results.items() if isinstance(error, SeqloomError)}
    if errors and (len(errors) == len(results) or len(errors) > max_error_fraction * len(results)):
        path, error = next(iter(errors.items()))
        message = str(error)
        if len(errors) > 1:
            message = f"Most {modality.noun}s cannot be used. {message}"
            if not os.path.exists(Segment.parse_name(path).path):
                message += " Paths in a manifest are relative to its directory."
        raise SeqloomError(message)
    for message in dict.fromkeys(map(str, errors.values())):  # segments share their file's error
        warn(f"{message} It is skipped.")
    return {path: item for path, item in results.items() if not isinstance(item, SeqloomError)}


def replace_errors[Result](
    names: Sequence[str], results: Sequence[Result | SeqloomError], modality: Modality
) -> list[Result | None]:
    """Replace each error with None, and warn of it. Raise if all `results` are errors."""
    drop_errors(dict(zip(names, results, strict=True)), modality, max_error_fraction=1)
    return [None if isinstance(result, SeqloomError) else result for result in results]


def filter_usable_pairs[Result](pairs: Pairs, usable_results: dict[str, Result]) -> Pairs:
    return pairs.skip_rows(
        [path not in usable_results for path in pairs.sources], "that cannot be used"
    )
