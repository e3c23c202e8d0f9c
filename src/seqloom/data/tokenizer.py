"""Split text into units, and convert units to token ids and back."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from seqloom.data.subwords import SubwordModel
from seqloom.data.text import FIELD_SEPARATOR, normalize_text

# Special tokens have ids but no spelling, so no user's word can be mistaken for one.
PAD, START, UNKNOWN, END = range(4)
SPECIAL_TOKEN_COUNT = 4
UNITS = ("characters", "symbols", "tags", "subwords")
_SAMPLE_ROWS = 5_000
_HANGUL = re.compile("[\uac00-\ud7a3]+")
_TAG_SEPARATOR = re.compile("[;|, ]+")


class Tokenizer:
    """Holds a vocabulary, and the units of each tab-separated field of the text."""

    def __init__(
        self, units: Sequence[str], symbols: Sequence[str], subwords: SubwordModel | None = None
    ) -> None:
        self.units = tuple(units)
        self.symbols = list(symbols)
        self.subwords = subwords
        self.ids = {symbol: i for i, symbol in enumerate(self.symbols, SPECIAL_TOKEN_COUNT)}
        splitters = {"characters": split_characters, "symbols": split_symbols, "tags": split_tags}
        self._splitters = [
            subwords.split if subwords and unit == "subwords" else splitters[unit] for unit in units
        ]

    @classmethod
    def from_texts(
        cls, texts: Sequence[str], units: Sequence[str], subword_count: int
    ) -> Tokenizer:
        """Create a tokenizer for `texts`. Only subword pieces are in its vocabulary so far."""
        subword_texts = [
            text.split(FIELD_SEPARATOR)[field]
            for field, unit in enumerate(units)
            if unit == "subwords"
            for text in texts
        ]
        subwords = SubwordModel.train(subword_texts, subword_count) if subword_texts else None
        return cls(units, subwords.pieces if subwords else [], subwords)

    def __len__(self) -> int:
        return SPECIAL_TOKEN_COUNT + len(self.symbols)

    def split(self, text: str) -> list[str]:
        first_field, *other_fields = (
            split(field)
            for split, field in zip(self._splitters, text.split(FIELD_SEPARATOR), strict=True)
        )
        return [
            *first_field,
            *chain.from_iterable([FIELD_SEPARATOR, *field] for field in other_fields),
        ]

    def add_symbols(self, symbols: Sequence[str]) -> list[int]:
        """Return the ids of `symbols`, after adding the new ones to the vocabulary."""
        for symbol in symbols:
            if symbol not in self.ids:
                self.ids[symbol] = len(self)
                self.symbols.append(symbol)
        return self.encode(symbols)

    def sort_by_frequency(self, ids: NDArray[np.int32]) -> None:
        """Renumber the symbols by descending frequency in `ids`, and update `ids` in place."""
        counts = np.bincount(ids, minlength=len(self))
        previous_ids = self.ids
        self.symbols.sort(key=lambda symbol: (-counts[previous_ids[symbol]], symbol))
        self.ids = {symbol: i for i, symbol in enumerate(self.symbols, SPECIAL_TOKEN_COUNT)}
        new_ids = np.array([*range(SPECIAL_TOKEN_COUNT), *self.encode(previous_ids)], np.int32)
        ids[:] = new_ids[ids]

    def encode(self, symbols: Iterable[str]) -> list[int]:
        return [self.ids.get(symbol, UNKNOWN) for symbol in symbols]

    def decode(self, ids: Iterable[int], unknowns: Iterator[str]) -> list[str]:
        """Return the symbols of `ids`, with the next item of `unknowns` for each UNKNOWN."""
        return [
            next(unknowns) if i == UNKNOWN else self.symbols[i - SPECIAL_TOKEN_COUNT]
            for i in ids
            if i != END
        ]

    def join(self, symbols: Iterable[str]) -> str:
        return normalize_text((" " if self.units == ("symbols",) else "").join(symbols))

    def to_files(self, name: str) -> dict[str, bytes]:
        description = json.dumps({"units": self.units, "symbols": self.symbols}, ensure_ascii=False)
        files = {f"{name}.json": description.encode()}
        return files | ({f"{name}.subwords": self.subwords.model} if self.subwords else {})

    @classmethod
    def from_files(
        cls, name: str, open_file: Callable[[str], AbstractContextManager[bytes]]
    ) -> Tokenizer:
        """Load a tokenizer. Each file is parsed inside `open_file`, which names it in an error."""
        with open_file(f"{name}.json") as content:
            stored, subwords = json.loads(content), None
            if "subwords" in stored["units"]:
                with open_file(f"{name}.subwords") as subword_model:
                    subwords = SubwordModel(subword_model)
            return cls(stored["units"], stored["symbols"], subwords)


def split_characters(text: str) -> list[str]:
    """Return the characters of `text`, with each Hangul syllable decomposed into its letters."""
    return list(_HANGUL.sub(lambda run: unicodedata.normalize("NFD", run[0]), text))


def split_symbols(text: str) -> list[str]:
    return text.split(" ") if text else []


def split_tags(text: str) -> list[str]:
    """Split tags such as N;DAT;SG. Brackets distinguish the tag N from the letter N."""
    return [f"[{tag}]" for tag in _TAG_SEPARATOR.split(text) if tag]


def choose_units(texts: Sequence[str], *, may_be_tags: bool = False) -> str:
    """Return the name of the token units inferred from the column `texts`."""
    sample = [text for text in texts[:: max(1, len(texts) // _SAMPLE_ROWS)] if text]
    if may_be_tags and is_closed_set([tag for text in sample for tag in split_tags(text)]):
        return "tags"
    if not sample:
        return "characters"
    words = [word for text in sample for word in split_symbols(text)]
    if len(words) >= 1.5 * len(sample) and _is_symbol_inventory(words):
        return "symbols"
    # Subwords suit long lines of words. Characters suit numbers and codes.
    characters = "".join(words)
    letter_count = sum(unicodedata.category(character)[0] in "LM" for character in characters)
    is_prose = len(words) >= 4 * len(sample) or fmean(len(text.encode()) for text in sample) >= 40
    is_large = len(texts) >= 1_000 or fmean(map(len, sample)) > 100
    return (
        "subwords"
        if is_prose and is_large and letter_count > 0.8 * len(characters)
        else "characters"
    )


def is_closed_set(items: list[str]) -> bool:
    """Return whether the Good-Turing estimate of the unseen mass of `items` is low."""
    counts = Counter(items)
    singleton_count = sum(count == 1 for count in counts.values())
    return 0 < len(counts) <= 500 and singleton_count <= 0.02 * len(items) + len(items) ** 0.5


def _is_symbol_inventory(words: list[str]) -> bool:
    """Return whether `words` are a closed set of short, non-numeric items, such as phones."""
    letter_counts = [sum(map(str.isalpha, word)) for word in words]
    number_count = sum(
        count == 0 and len(word) > 1 for word, count in zip(words, letter_counts, strict=True)
    )
    return fmean(letter_counts) <= 2.5 and number_count < 0.05 * len(words) and is_closed_set(words)
