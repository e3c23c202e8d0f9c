"""Read the labels of a CTC model, and map each column of its scores to text."""

import json
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqloom.data.text import get_format_suffix, normalize_text, read_lines
from seqloom.errors import SeqloomError, check_range, format_list
from seqloom.files import StrPath

LabelSource = StrPath | Sequence[str] | Mapping[str, int]

_BLANK_NAMES = {"", "<blank>", "[blank]", "<blk>", "<ctc_blank>", "<pad>", "[pad]"}
_SILENT_NAMES = {"<s>", "</s>", "<bos>", "<eos>", "<sos/eos>", "[cls]", "[sep]"}
_TOKEN_LINE = re.compile(r"[ \t]*?([^ \t]*)[ \t]+([0-9]{1,9})\s*")
_DISAMBIGUATION_SYMBOL = re.compile(r"#\d+")


class Labels:
    """Hold `spellings`, the text that each label emits, with a space at word boundaries.

    Spellings are decomposed (NFD), so that an accent can be a separate label.
    """

    def __init__(self, source: LabelSource, blank: int | None) -> None:
        names = _read_names(source)
        self.blank = _find_blank(names, blank)
        self.spellings = _compute_spellings(names, self.blank)
        # A label that emits no text is equivalent to the blank, so their probabilities are summed.
        silent = [label for label, spelling in enumerate(self.spellings) if not spelling]
        self.silent_labels = np.array([label for label in silent if label != self.blank], np.int32)
        self.has_spaces = any(" " in spelling for spelling in self.spellings)
        self.word_separator = " " if self.has_spaces else ""
        self.is_cased = has_both_cases(re.sub(r"<\w+>|\[\w+\]", "", "".join(self.spellings)))
        self._spelling_array = np.array(self.spellings, object)

    def __len__(self) -> int:
        return len(self.spellings)

    def decode_text(self, label_ids: NDArray[np.int32]) -> str:
        text = "".join(self._spelling_array[label_ids].tolist())
        while "  " in text:
            text = text.replace("  ", " ")
        return unicodedata.normalize("NFC", text.strip(" "))

    def split_words(self, text: str) -> list[str]:
        """Split `text` into words or, if no label emits a space, into characters."""
        text = normalize_text(text)
        return text.split(" ") if self.has_spaces else list(text.replace(" ", ""))

    def normalize_text(self, text: str) -> str:
        """Return `text` in NFC, with the word separators that the labels can emit."""
        return self.word_separator.join(self.split_words(text))


def normalize_for_matching(text: str, is_cased: bool) -> str:
    """Return `text` in NFD and, unless `is_cased`, in lower case of the same length."""
    text = unicodedata.normalize("NFD", text)
    return text if is_cased else text.lower().replace("ς", "σ")


def has_both_cases(text: str) -> bool:
    return any(map(str.islower, set(text))) and any(map(str.isupper, set(text)))


def _read_names(source: LabelSource) -> list[str]:
    origin, names = "The labels", source
    if isinstance(source, str | os.PathLike):
        origin = f"The labels in {source}"
        names = _read_file(source)
    if isinstance(names, Mapping):
        columns = {column: name for name, column in names.items() if isinstance(column, int)}
        names = [columns.get(column) for column in range(len(names))]  # type: ignore[misc]
    if (
        isinstance(names, str)
        or not isinstance(names, Sequence)
        or len(names) < 2
        or not all(isinstance(name, str) for name in names)
    ):
        raise SeqloomError(
            f'{origin} must be a list with a text for each column, as in ["", " ", "a", "b"], '
            "or map each text to its column, counted from 0."
        )
    return list(names)


def _read_file(path: StrPath) -> Any:
    lines = read_lines(path, None)
    first_line = next(filter(str.strip, lines), "")
    is_json = first_line.lstrip().startswith(("[", "{")) and not _TOKEN_LINE.fullmatch(first_line)
    if not is_json and get_format_suffix(path) != ".json":
        return _parse_token_list(lines, path)
    try:
        return json.loads("\n".join(lines))
    except (json.JSONDecodeError, RecursionError) as error:
        raise SeqloomError(f"The labels in {path} are not JSON in UTF-8: {error}.") from error


def _parse_token_list(lines: list[str], path: StrPath) -> list[str]:
    """Parse a symbol table of Kaldi, k2 or sherpa-onnx: `token id` lines, in any order."""
    tokens: dict[int, str] = {}
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (match := _TOKEN_LINE.fullmatch(line)):
            raise SeqloomError(
                f"{path}, line {line_number}, is not a token and its id, as in '<blk> 0'. "
                "Labels are such lines, a JSON list or a vocab.json."
            )
        if (token_id := int(match[2])) in tokens:
            raise SeqloomError(f"{path}, line {line_number}, repeats the id {token_id}.")
        tokens[token_id] = match[1] or " "  # a line with only an id stands for the space
    if missing_ids := [index for index in range(len(tokens)) if index not in tokens]:
        raise SeqloomError(
            f"{path} has no token for these ids: {format_list(missing_ids)}. Ids are the columns "
            "of the scores, counted from 0."
        )
    names = [tokens[index] for index in range(len(tokens))]
    while names and _DISAMBIGUATION_SYMBOL.fullmatch(names[-1]):  # the model has no such column
        names.pop()
    return names


def _find_blank(names: list[str], blank: int | None) -> int:
    blank_labels = [label for label, name in enumerate(names) if name.lower() in _BLANK_NAMES]
    if blank is None:
        if not blank_labels:
            raise SeqloomError(
                'No label is named as the blank ("", <blank> or <pad>). Pass its column with '
                "--blank: 0 for the first, -1 for the last."
            )
        return blank_labels[0]
    check_range("blank", blank, -len(names), len(names) - 1)
    if blank_labels and (names[blank].isalnum() or names[blank] in (" ", "|", "'")):
        raise SeqloomError(
            f"--blank {blank} is the label {names[blank]!r}, but label {blank_labels[0]}, "
            f"{names[blank_labels[0]]!r}, is named as the blank."
        )
    return blank % len(names)


def _compute_spellings(names: list[str], blank: int) -> list[str]:
    names_by_label = {
        label: name
        for label, name in enumerate(names)
        if label != blank and name.lower() not in _BLANK_NAMES | _SILENT_NAMES
    }
    pieces = set(names_by_label.values())
    is_wordpiece = any(piece.startswith("##") and piece.strip("#") for piece in pieces)
    space_label = next((mark for mark in (" ", "<space>", "|") if mark in pieces), " ")
    if any("▁" in piece for piece in pieces):  # SentencePiece
        space_label, is_wordpiece = " ", False

    def compute_spelling(name: str) -> str:
        if is_wordpiece:
            name = name[2:] if name.startswith("##") else f" {name}"
        name = " " if name == space_label else re.sub("[▁ \t\r\n]+", " ", name)
        return unicodedata.normalize("NFD", name)

    return [
        compute_spelling(names_by_label[label]) if label in names_by_label else ""
        for label in range(len(names))
    ]
