"""Read recordings or images whose text is in a sidecar file."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

from seqloom.audio.segments import Segment
from seqloom.data.corpora.elan import read_elan
from seqloom.data.corpora.examples import Corpus, Example, warn_skipped
from seqloom.data.corpora.subtitles import read_subtitles
from seqloom.data.corpora.textgrid import read_textgrid
from seqloom.data.corpora.tiers import Annotations, MediaLink, Tier, find_tiers, select_tiers
from seqloom.data.manifests import (
    IMAGES,
    RECORDINGS,
    Modality,
    drop_errors,
    locate_names,
    map_paths,
)
from seqloom.data.options import TableOptions
from seqloom.data.text import get_format_suffix, read_lines
from seqloom.errors import SeqloomError, format_list

ANNOTATION_READERS: dict[str, Callable[[str, str], Annotations]] = {
    ".eaf": read_elan,
    ".textgrid": read_textgrid,
    ".srt": read_subtitles,
    ".vtt": read_subtitles,
}
# Of several files for one recording, the earliest suffix here is read.
TRANSCRIPT_SUFFIXES = (*ANNOTATION_READERS, ".lab", ".txt")

_TEXT_FILES = Modality("text file", "", "")


class MediaIndex:
    """Finds the recording or image that has the same name as a text file."""

    def __init__(self, paths: Iterable[str], modality: Modality) -> None:
        suffixes = modality.suffixes.split()  # audio comes before video
        self.paths = list(filter(modality.matches_suffix, paths))
        self._paths_by_stem = defaultdict[str, list[str]](list)
        for path in sorted(self.paths, key=lambda path: suffixes.index(get_format_suffix(path))):
            self._paths_by_stem[_get_stem(path)].append(path)
            self._paths_by_stem[unicodedata.normalize("NFC", path)].append(path)  # a.jpg.txt

    def find_media(self, text_path: str) -> list[str]:
        stem = _get_stem(text_path)
        if stem not in self._paths_by_stem and get_format_suffix(text_path) in (".srt", ".vtt"):
            stem = _get_stem(stem)  # talk.en.srt
        return self._paths_by_stem.get(stem, [])


def read_caption_files(paths: list[str], directory: str, encoding: str) -> Corpus:
    """Read each line of photo.txt as a caption of photo.jpg."""
    index = MediaIndex(paths, IMAGES)

    def read_file(path: str) -> list[Example]:
        if len(images := index.find_media(path)) > 1:
            raise SeqloomError(f"{path} could describe any of {format_list(images)}.")
        captions = list(filter(str.strip, read_lines(path, encoding))) or [""]
        return [Example(Segment(images[0]), caption) for caption in captions]

    text_paths = [
        path for path in paths if get_format_suffix(path) == ".txt" and index.find_media(path)
    ]
    if not text_paths:
        raise SeqloomError(
            f"{directory} has no images with a .txt file of the same name. "
            "If the captions are in a table or a JSON file, give that file."
        )
    examples_by_path = drop_errors(map_paths(text_paths, read_file, 1), _TEXT_FILES)
    examples = [example for examples in examples_by_path.values() for example in examples]
    warn_unpaired(index, examples, "image")
    return Corpus("images with .txt files", directory, examples)


def read_transcript_files(
    paths: list[str],
    index: MediaIndex,
    directory: str,
    options: TableOptions,
    trained_on: str | None,
) -> Corpus:
    """Read annotation and plain text files. `trained_on` names tiers to prefer, if they exist."""
    tier_names: dict[str, None] = {}

    def choose_tiers(tiers: list[Tier], path: str) -> list[Tier]:
        columns = options.columns or trained_on
        if columns and (named_tiers := find_tiers(tiers, columns)):
            return named_tiers
        if options.columns and any(tier.name for tier in tiers):
            names = format_list([repr(tier.name) for tier in tiers])
            raise SeqloomError(f"{path} has no tier {options.columns!r}. Its tiers are {names}.")
        return select_tiers(tiers, path)

    def read_file(path: str) -> list[Example]:
        if not (read_annotations := ANNOTATION_READERS.get(get_format_suffix(path))):
            text = " ".join(read_lines(path, options.encoding))
            speaker = os.path.dirname(os.path.relpath(path, directory or os.curdir))
            return [Example(Segment(index.find_media(path)[0]), text, speaker)]
        tiers, links = read_annotations(path, options.encoding)
        selected_tiers = choose_tiers(tiers, path)
        if not any(tier.intervals for tier in selected_tiers):
            raise SeqloomError(f"{path} has no transcribed intervals.")
        media, offset = _find_recording(path, links, index)
        tier_names.update(dict.fromkeys(tier.name for tier in selected_tiers if tier.name))
        return [
            Example(Segment(media, offset + start, offset + end), text, speaker or tier_speaker)
            for tier in selected_tiers
            for tier_speaker in [tier.participant or tier.name]
            for start, end, text, speaker in tier.intervals
        ]

    def get_priority(path: str) -> int:
        return TRANSCRIPT_SUFFIXES.index(get_format_suffix(path))

    examples_by_path = drop_errors(map_paths(paths, read_file, 1), _TEXT_FILES)
    path_by_media: dict[str, str] = {}
    for path in sorted(examples_by_path, key=get_priority):
        media = examples_by_path[path][0].segment.path
        previous_path = path_by_media.setdefault(media, path)
        if previous_path != path and get_priority(previous_path) == get_priority(path):
            raise SeqloomError(
                f"{previous_path} and {path} both transcribe {media}. Keep one of them."
            )
    read_paths = sorted(path_by_media.values())
    layout = f"{', '.join(sorted({get_format_suffix(path) for path in read_paths}))} files"
    if tier_names:
        layout += f"; tier {format_list(list(map(repr, tier_names)))}"
    return Corpus(
        layout, directory, [example for path in read_paths for example in examples_by_path[path]]
    )


def warn_unpaired(index: MediaIndex, examples: list[Example], noun: str) -> None:
    stems = {_get_stem(example.segment.path) for example in examples}
    unpaired_paths = [path for path in index.paths if _get_stem(path) not in stems]
    warn_skipped(unpaired_paths, noun, "with no usable text file")


def _get_stem(path: str) -> str:
    return unicodedata.normalize("NFC", os.path.splitext(path)[0])


def _find_recording(path: str, links: tuple[MediaLink, ...], index: MediaIndex) -> MediaLink:
    """Resolve `links` or, if all are stale, return the recording with the stem of `path`."""
    directory = os.path.dirname(path)
    for link in links:
        names = [os.path.basename(link.path)]
        # A URL such as file://host/share must not make Windows contact that host.
        if not (normalized_path := os.path.normpath(link.path)).startswith(("//", "\\\\")):
            names.insert(0, normalized_path)
        for media in (locate_names([name], [directory])[1][0] for name in names):
            if os.path.isfile(media):
                return link._replace(path=media)
    if not (candidates := index.find_media(path)):
        stem = os.path.splitext(os.path.basename(path))[0]
        raise SeqloomError(
            f"The recording of {path} is missing: put it in the same directory, as {stem}.wav or "
            f"in another format ({RECORDINGS.formats})."
        )
    offsets = [
        link.offset
        for link in links
        if get_format_suffix(link.path) == get_format_suffix(candidates[0])
    ]
    return MediaLink(candidates[0], offsets[0] if offsets else links[0].offset if links else 0.0)
