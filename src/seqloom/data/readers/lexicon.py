"""Read space-separated pronunciation lexicons, as CMUdict and Kaldi write them."""

import re
from collections.abc import Iterator
from statistics import fmean

from seqloom.data.readers.base import FileReader, Row

_COMMENT_LINE = re.compile(r";;;|#(\s|$)")
# A lone # can also be a boundary symbol, so a comment must have a word in it.
_TRAILING_COMMENT = re.compile(r"\s#\s.*?[^\W\d]{3}.*")
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")  # as in read(2)
_PROBABILITY = re.compile(r"\d+\.\d+")
_SAMPLE_LINES = 1_000
_MAX_MEAN_PHONE_LENGTH = 2.5
_MAX_PHONE_COUNT = 300


class LexiconReader(FileReader):
    """Reads a word and then its phones from each line."""

    suffixes = (".dict", ".dic", ".lex", ".lexicon")

    def read_rows(self) -> Iterator[Row]:
        self.column_names = ["word", "pronunciation"]
        for line_number, line in enumerate(self.file.iterate_lines(), 1):
            if not _COMMENT_LINE.match(line):
                word, phones = _parse_entry(line)
                yield Row(line_number, [word, " ".join(phones)])


def is_lexicon(head: str) -> bool:
    """Return whether the lines of `head` are each a word and short symbols from a small set."""
    lines = [line for line in head.splitlines()[:_SAMPLE_LINES] if not _COMMENT_LINE.match(line)]
    entries = [_parse_entry(line) for line in lines if line.strip()]
    phones = [phone for _, entry_phones in entries for phone in entry_phones]
    if len(phones) < 2 * len(entries) or not entries:
        return False
    mean_phone_length = fmean(map(len, phones))
    return (
        len(set(phones)) <= _MAX_PHONE_COUNT
        and mean_phone_length <= _MAX_MEAN_PHONE_LENGTH
        and fmean(len(word) for word, _ in entries) > mean_phone_length
    )


def _parse_entry(line: str) -> tuple[str, list[str]]:
    word, *fields = _TRAILING_COMMENT.sub("", line).split() or [""]
    phones = [field for field in fields if not _PROBABILITY.fullmatch(field)]
    return _VARIANT_NUMBER.sub("", word), phones
