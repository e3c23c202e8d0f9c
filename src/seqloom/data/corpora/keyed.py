"""Read corpora that are joined by utterance id: Kaldi, LibriSpeech and LJSpeech."""

import math
import os
from statistics import mode

from seqloom.audio.segments import Segment, parse_seconds
from seqloom.data.corpora.examples import Corpus, Example, warn_skipped
from seqloom.data.manifests import RECORDINGS, list_files, locate_names
from seqloom.data.options import TableOptions
from seqloom.data.text import InputFile, read_lines
from seqloom.errors import SeqloomError

KALDI_FILES = ("wav.scp", "text", "segments")
LIBRISPEECH_SUFFIX = ".trans.txt"

_LJSPEECH_SAMPLE_LINES = 20


def read_kaldi(directory: str, encoding: str, *, with_text: bool = True) -> Corpus:
    """Read wav.scp and, where present, text, segments and utt2spk. No command is ever run."""

    def read_index(name: str, *, is_required: bool = False) -> dict[str, str]:
        path = os.path.join(directory, name)
        return _read_index(path, encoding) if is_required or os.path.isfile(path) else {}

    locations = read_index("wav.scp", is_required=True)
    commands = [key for key, location in locations.items() if location.endswith("|")]
    if commands and len(commands) == len(locations):
        raise SeqloomError(
            f"{os.path.join(directory, 'wav.scp')} lists commands, which seqloom never runs. "
            "Replace each with the path of its recording; FLAC, MP3 and SPHERE need no conversion."
        )
    warn_skipped(commands, "recording", "given in wav.scp as a command, which is never run")
    locations = {key: path for key, path in locations.items() if not path.endswith("|")}
    # A recipe's paths start from its root, which holds data/train.
    roots = [os.path.join(directory, *[os.pardir] * depth) for depth in range(3)]
    root, paths = locate_names(list(locations.values()), [*roots, ""])
    segments = dict(zip(locations, map(Segment, paths), strict=True))
    keys = list(segments)
    if ranges := read_index("segments"):
        keys, segments = list(ranges), _parse_segments(ranges, segments, directory)
    texts = read_index("text", is_required=True) if with_text else dict.fromkeys(keys, "")
    warn_skipped([key for key in texts if key not in segments], "utterance", "with no recording")
    warn_skipped([key for key in segments if key not in texts], "utterance", "with no transcript")
    speakers = read_index("utt2spk")
    examples = [
        Example(segment, texts[key], speakers.get(key, ""))
        for key, segment in segments.items()
        if key in texts
    ]
    return Corpus("Kaldi data directory", root, examples)


def read_librispeech(transcript_paths: list[str], directory: str, encoding: str) -> Corpus:
    """Read .trans.txt files, whose lines start with a recording's id: SPEAKER-CHAPTER-NUMBER."""
    examples = []
    for transcript_path in transcript_paths:
        chapter = os.path.dirname(transcript_path)
        paths = {
            os.path.splitext(p)[0]: p for p in list_files(chapter) if RECORDINGS.matches_suffix(p)
        }
        for key, text in _read_index(transcript_path, encoding).items():
            stem = os.path.join(chapter, key)
            segment = Segment(paths.get(stem, f"{stem}.flac"))
            examples.append(Example(segment, text, key.partition("-")[0]))
    return Corpus("LibriSpeech layout", directory, examples)


def read_ljspeech(path: str, options: TableOptions) -> Corpus | None:
    """Read lines of id|text|normalised text, or return None if `path` has another layout."""
    if not (directory := _find_ljspeech_audio(path, options.encoding)):
        return None
    lines = enumerate(read_lines(path, options.encoding), 1)
    rows = {number: line.split("|") for number, line in lines if line.replace("|", "").strip()}
    width = mode(map(len, rows.values()))
    malformed = [f"line {number}" for number, row in rows.items() if len(row) != width]
    warn_skipped(malformed, "row", f"of {path} without {width} fields")
    valid_rows = [row for row in rows.values() if len(row) == width]
    indices_by_columns = {f"1,{index + 1}": index for index in range(1, width)}
    if not indices_by_columns or options.columns not in (None, *indices_by_columns):
        raise SeqloomError(f"{path} must hold id|text. --columns can name the text, as in 1,2.")
    text_index = indices_by_columns.get(options.columns or "") or _select_text_field(valid_rows)
    examples = [
        Example(Segment(os.path.join(directory, f"{row[0].strip()}.wav")), row[text_index])
        for row in valid_rows
    ]
    return Corpus(f"LJSpeech layout; text in field {text_index + 1}", directory, examples)


def _select_text_field(rows: list[list[str]]) -> int:
    """Return the index of the text field in `rows`.

    Index 2, the normalised text, is preferred unless it has few distinct non-blank values, as a
    speaker field does.
    """
    counts = {i: len({row[i].strip() for row in rows} - {""}) for i in range(1, len(rows[0]))}
    indices = [index for index, count in counts.items() if count >= 0.8 * max(counts.values())]
    return 2 if 2 in indices else indices[0]


def _find_ljspeech_audio(path: str, encoding: str) -> str | None:
    lines = InputFile(path, encoding).head.splitlines()[:_LJSPEECH_SAMPLE_LINES]
    names = [f"{line.partition('|')[0].strip()}.wav" for line in lines if "|" in line]
    directories = [os.path.join(os.path.dirname(path), name) for name in ("wavs", "wav", "")]
    directory, paths = locate_names(names, directories)
    return (directory or os.curdir) if any(map(os.path.isfile, paths)) else None


def _read_index(path: str, encoding: str) -> dict[str, str]:
    """Map the first field of each line of `path` to the remainder of the line."""
    index: dict[str, str] = {}
    for number, line in enumerate(read_lines(path, encoding), 1):
        if fields := line.replace("\ufeff", "").strip().split(maxsplit=1):
            key, value = fields[0], "".join(fields[1:])
            if index.setdefault(key, value) != value:
                raise SeqloomError(f"{path}, line {number}, repeats the id {key}.")
    return index


def _parse_segments(
    ranges: dict[str, str], recordings: dict[str, Segment], directory: str
) -> dict[str, Segment]:
    segments = {}
    for key, value in ranges.items():
        if len(fields := value.split()) != 3:
            raise SeqloomError(
                f"{os.path.join(directory, 'segments')}: {key} must be followed by a recording's "
                "id, a start and an end."
            )
        recording_key, start, end = fields
        if recording_key in recordings:
            end_seconds = math.inf if end in ("-1", "-1.0") else parse_seconds(end)
            segments[key] = Segment(
                recordings[recording_key].path, parse_seconds(start), end_seconds
            )
    return segments
