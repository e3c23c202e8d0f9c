"""Pair lines by utterance id: `id text` in Kaldi's format, `text (id)` in sclite's."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from seqloom.errors import SeqloomError, format_count, format_list, warn

NamedLines = list[tuple[str, Sequence[str]]]

_KALDI = re.compile(r"\s*(?P<id>\S+)\s*(?P<text>.*)", re.DOTALL)
# PocketSphinx adds a score after the id.
_SCLITE = re.compile(r"(?P<text>.*)\((?P<id>[^\s()]+)(?: -?\d+)?\)", re.DOTALL)
_ID = re.compile(r"(?=.*[\d_])\w[\w.:/\\#+@-]*")
_LETTER, _DIGIT, _ZERO_PADDING = map(re.compile, [r"[^\W\d_]", r"\d", r"(?<![\d.])0\d\d"])
_SAMPLE_LINES = 200
_MIN_ID_FRACTION = 0.75  # of the lines; then a line without an id is an error, not ordinary text


class _IdSample(NamedTuple):
    """Hold the candidate ids of the first lines of a file."""

    file_name: str
    ids: list[str]  # empty unless most lines have a distinct id
    differs_from_text: bool  # false for "ni3 hao3" or "2020-01-03 10:00"


def join_by_id(files: NamedLines, use_ids: bool | None) -> NamedLines:
    """Return each file's texts without their ids, in the order of the first file's ids.

    If `use_ids` is None, ids are auto-detected, and `files` without ids are returned unchanged.
    """
    if not files or not (_detect_ids(files) if use_ids is None else use_ids):
        return files
    tables = [(name, _index_texts(name, lines)) for name, lines in files]
    first = tables[0]
    for other in tables[1:]:
        for (name, texts), (other_name, other_texts) in [(first, other), (other, first)]:
            if missing_ids := [repr(key) for key in texts if key not in other_texts]:
                raise SeqloomError(
                    f"{other_name} lacks {format_count(len(missing_ids), 'utterance id')} of "
                    f"{name}: {format_list(missing_ids)}. Each file needs a line for every id. If "
                    "these are words, pass --no-ids."
                )
    if use_ids is None:
        warn(
            f"The lines have utterance ids, such as {next(iter(first[1]))!r}, so they were paired "
            "by id and the ids were not scored. --ids confirms this; --no-ids scores whole lines."
        )
    return [(name, [texts[key] for key in first[1]]) for name, texts in tables]


def _detect_ids(files: NamedLines) -> bool:
    """Return whether all `files` have ids. Raise if only some do, or if the ids are ambiguous."""
    samples = [_sample_ids(name, lines) for name, lines in files]
    candidates = [sample for sample in samples if sample.ids and sample.differs_from_text]
    unambiguous = next((sample for sample in candidates if _are_unambiguous(sample.ids)), None)
    without_ids = next((sample for sample in samples if not sample.ids), None)
    if unambiguous and without_ids:
        raise SeqloomError(
            f"The lines of {unambiguous.file_name} have utterance ids, such as "
            f"{unambiguous.ids[0]!r}, but those of {without_ids.file_name} do not. Use ids in "
            "every file or in none. If these are words, pass --no-ids."
        )
    if unambiguous or without_ids or not candidates:
        return bool(unambiguous)
    name, ids, _ = candidates[0]
    if len(ids) > 1 or _LETTER.search(ids[0]):
        raise SeqloomError(
            f"{ids[0]!r} in {name} may be an utterance id or a word. Pass --ids to pair the lines "
            "by id, or --no-ids to score each whole line."
        )
    return False


def _sample_ids(name: str, lines: Sequence[str]) -> _IdSample:
    sample = list(filter(None, lines[:_SAMPLE_LINES]))
    matches = list(filter(None, map(_detect_line_pattern(sample).fullmatch, sample)))
    ids = list(dict.fromkeys(match["id"] for match in matches if _ID.fullmatch(match["id"])))
    if len(ids) < _MIN_ID_FRACTION * len(sample):
        return _IdSample(name, [], False)
    words = [word for match in matches for word in match["text"].split()]
    id_shapes = set(map(_get_word_shape, ids))
    id_like_count = sum(_get_word_shape(word) in id_shapes for word in words)
    has_common_initial = len({key[0] for key in ids}) == 1
    max_id_like_fraction = 0.5 if has_common_initial else 0.1
    return _IdSample(name, ids, id_like_count < max_id_like_fraction * len(words))


def _are_unambiguous(ids: Sequence[str]) -> bool:
    """Return whether there are multiple `ids`, distinct from numbers or dates that begin text."""
    return len(ids) > 1 and (all(map(_LETTER.search, ids)) or any(map(_ZERO_PADDING.search, ids)))


def _get_word_shape(word: str) -> tuple[bool, bool, bool]:
    return bool(_LETTER.search(word)), bool(_DIGIT.search(word)), "_" in word


def _detect_line_pattern(lines: Sequence[str]) -> re.Pattern[str]:
    sample = list(filter(None, lines[:_SAMPLE_LINES]))
    ids = {match["id"] for match in map(_SCLITE.fullmatch, sample) if match}
    return _SCLITE if len(ids) >= _MIN_ID_FRACTION * len(sample) else _KALDI


def _index_texts(name: str, lines: Sequence[str]) -> dict[str, str]:
    pattern, texts = _detect_line_pattern(lines), {}
    for line_number, line in enumerate(lines, 1):
        if not line:
            continue
        if not (match := pattern.fullmatch(line)):
            raise SeqloomError(f"{name}, line {line_number:,}, does not end with an utterance id.")
        if match["id"] in texts:
            raise SeqloomError(
                f"{name}, line {line_number:,}, repeats the utterance id {match['id']!r}. Ids "
                "must be unique. If these are words, pass --no-ids."
            )
        texts[match["id"]] = match["text"].strip()
    return texts
