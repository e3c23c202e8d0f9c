"""Implement the standard tokenizers as rules on each character and its neighbours.

Texts are concatenated and split together, so that no Python code runs per character or token.
"""

import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import check_choice
from seqloom.metrics.interning import IntArray, intern_spans

Mask = NDArray[np.bool_]
Spans = tuple[IntArray, IntArray]  # the start and end offsets of tokens

TOKENIZERS = ("13a", "intl", "zh", "char", "none")  # the values of the `tokenize` option

# Character classes. A _SYMBOL is always its own token, a _POINT is unless it is inside a number,
# and a _DASH is only after a digit. _BOUNDARY marks the separator between two texts.
_LETTER, _SPACE, _SYMBOL, _POINT, _DIGIT, _DASH, _BOUNDARY = range(7)

_MARKUP = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}
# The ranges that sacreBLEU's zh treats as Chinese. The first, of punctuation and symbols, is the
# effect of its entry for the ideographs above U+20000; published scores depend on that.
_CHINESE_RANGES = (
    (0x2001, 0x2A6D),
    (0x2E80, 0x2FDF),
    (0x2FF0, 0x303F),
    (0x3100, 0x312F),
    (0x31A0, 0x31EF),
    (0x3200, 0x4DB5),
    (0x4E00, 0x9FBB),
    (0xF900, 0xFA2D),
    (0xFA30, 0xFA6A),
    (0xFA70, 0xFAD9),
    (0xFE10, 0xFE1F),
    (0xFE30, 0xFE4F),
    (0xFF00, 0xFFEF),
)


@dataclass(frozen=True)
class Tokens:
    """Hold the concatenated tokens of several texts."""

    ids: IntArray  # [tokens]; equal tokens have equal ids
    offsets: IntArray  # [texts + 1]: text i has the tokens offsets[i]:offsets[i + 1]
    joined_text: str
    spans: Spans  # in `joined_text`

    @property
    def lengths(self) -> IntArray:
        return np.diff(self.offsets)

    def compute_successor_mask(self) -> Mask:
        """Return for each token whether another token follows it in the same text."""
        is_text_start = np.zeros(len(self.ids) + 1, bool)
        is_text_start[self.offsets] = True
        return ~is_text_start[1:]

    def split_ids(self) -> list[list[int]]:
        """Return the token ids of each text."""
        ids = self.ids.tolist()
        return [ids[start:end] for start, end in pairwise(self.offsets.tolist())]

    def get_words(self, text_index: int) -> list[str]:
        token_range = slice(*self.offsets[text_index : text_index + 2])
        starts, ends = (offsets[token_range].tolist() for offsets in self.spans)
        return [self.joined_text[start:end] for start, end in zip(starts, ends, strict=True)]


class _JoinedTexts:
    """Hold texts as one array of code points, with a boundary space on both sides of each."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.text = " ".join(["", *texts, ""])
        content = self.text.encode("utf-32-le", "surrogatepass")
        self.code_points = np.frombuffer(content, "<u4").astype(np.int64)
        self.boundaries = np.append(0, (np.fromiter(map(len, texts), np.int64) + 1).cumsum())
        is_present = np.zeros(self.code_points.max() + 1, bool)
        is_present[self.code_points] = True
        self._alphabet = np.flatnonzero(is_present)

    def classify_characters(self, classify: Callable[[str], int]) -> NDArray[np.uint8]:
        """Return the class of each character, calling `classify` once per distinct non-space."""
        characters = map(chr, self._alphabet.tolist())
        classes = [_SPACE if char.isspace() else classify(char) for char in characters]
        return self._map_characters(np.array(classes, np.uint8)).view(np.uint8)

    def compute_space_mask(self) -> Mask:
        return self.classify_characters(lambda _: _LETTER).astype(bool)

    def intern_tokens(self, starts: IntArray, ends: IntArray) -> IntArray:
        lengths = ends - starts
        if (lengths == 1).all():
            return self.code_points.take(starts)
        # The narrowest integer type fits the most characters into one key.
        alphabet_size = len(self._alphabet)
        ranks = np.arange(alphabet_size, dtype=np.min_scalar_type(alphabet_size))
        return intern_spans(self._map_characters(ranks), starts, lengths)

    def _map_characters(self, alphabet_values: NDArray[np.integer]) -> NDArray[np.integer]:
        table = np.zeros(self._alphabet[-1] + 1, alphabet_values.dtype)
        table[self._alphabet] = alphabet_values
        return table.take(self.code_points)


def resolve_tokenizer(tokenize: str | None, default: str) -> str:
    """Validate the `tokenize` option and return it, or `default` if it is None."""
    if tokenize is None:
        return default
    check_choice("tokenize", tokenize, TOKENIZERS)
    return tokenize


def tokenize_texts(texts: Sequence[str], tokenizer: str) -> Tokens:
    split, preprocess = _RULES[tokenizer]
    joined = _JoinedTexts(list(map(preprocess, texts)) if preprocess else texts)
    starts, ends = spans = split(joined)
    offsets = starts.searchsorted(joined.boundaries, "right")
    return Tokens(joined.intern_tokens(starts, ends), offsets, joined.text, spans)


def _find_spans(is_space: Mask, is_isolated: Mask | None = None) -> Spans:
    """Return the runs between spaces, with each isolated character as a separate token."""
    is_separator = is_space if is_isolated is None else is_space | is_isolated
    has_break_after = is_separator[:-1] | is_separator[1:]
    starts = np.flatnonzero(has_break_after & ~is_space[1:]) + 1
    ends = np.flatnonzero(has_break_after & ~is_space[:-1]) + 1
    return starts, ends


def _split_mteval(joined: _JoinedTexts, classify: Callable[[str], int], is_padded: bool) -> Spans:
    """Reproduce mteval's substitutions. Unless `is_padded`, a text boundary is not a neighbour.

    The first substitution isolates a point after a non-digit and consumes both characters, so it
    matches every second point of a run. The second isolates a point before a non-digit, which
    covers all remaining points except possibly the last.
    """
    classes = joined.classify_characters(classify)
    is_space, is_isolated, is_point = classes == _SPACE, classes == _SYMBOL, classes == _POINT
    is_isolated[1:] |= (classes[1:] == _DASH) & (classes[:-1] == _DIGIT)
    if not is_padded:
        classes[joined.boundaries] = _BOUNDARY
    # The index before each run of points, and the index of its last point.
    before_runs, run_lasts = np.flatnonzero(is_point[:-1] != is_point[1:]).reshape(-1, 2).T
    binds_left, binds_right = (
        (neighbours == _DIGIT) | (neighbours == _BOUNDARY)
        for neighbours in classes[[before_runs, run_lasts + 1]]
    )
    has_odd_length = (run_lasts - before_runs) % 2 == 1
    is_point[run_lasts[binds_right & (binds_left == has_odd_length)]] = False
    return _find_spans(is_space, is_isolated | is_point)


def _split_outer_punctuation(joined: _JoinedTexts) -> Spans:
    """Isolate a word's last character if it is punctuation, or else its first, as chrF++ does."""
    classes = joined.classify_characters(_classify_ascii_punctuation)
    is_space, is_punctuation = classes == _SPACE, classes == _SYMBOL
    starts, ends = _find_spans(is_space)
    is_outer = np.zeros_like(is_punctuation)
    is_outer[np.where(is_punctuation[ends - 1], ends - 1, starts)] = True
    return _find_spans(is_space, is_punctuation & is_outer)


def _split_characters(joined: _JoinedTexts) -> Spans:
    starts = np.flatnonzero(~joined.compute_space_mask())
    return starts, starts + 1


def _split_whitespace(joined: _JoinedTexts) -> Spans:
    return _find_spans(joined.compute_space_mask())


def _split_jiwer(joined: _JoinedTexts) -> Spans:
    """Split at whitespace, but keep a single tab or no-break space inside its word."""
    is_space = joined.compute_space_mask()
    is_space[1:-1] &= is_space[:-2] | is_space[2:] | (joined.code_points[1:-1] == ord(" "))
    return _find_spans(is_space)


def _split_coco(joined: _JoinedTexts) -> Spans:
    """Split at each U+0020, so that two consecutive spaces enclose an empty token."""
    space_indices = np.flatnonzero(joined.code_points == ord(" "))
    return space_indices[:-1] + 1, space_indices[1:]


def _unescape_markup(text: str) -> str:
    if "&" in text or "<" in text or "\n" in text:
        text = text.rstrip()
        for markup, replacement in _MARKUP.items():
            text = text.replace(markup, replacement)
    return text


def _classify_ascii_punctuation(character: str) -> int:
    return _SYMBOL if character in string.punctuation else _LETTER


@cache
def _classify_13a(character: str) -> int:
    if character in string.digits:
        return _DIGIT
    exceptions = {".": _POINT, ",": _POINT, "-": _DASH, "'": _LETTER}
    return exceptions.get(character, _classify_ascii_punctuation(character))


@cache
def _classify_zh(character: str) -> int:
    is_chinese = any(first <= ord(character) <= last for first, last in _CHINESE_RANGES)
    return _SYMBOL if is_chinese else _classify_13a(character)


@cache
def _classify_intl(character: str) -> int:
    import regex  # its Unicode tables include emoji that are newer than Python's

    for pattern, character_class in ((r"\p{N}", _DIGIT), (r"\p{P}", _POINT), (r"\p{S}", _SYMBOL)):
        if regex.match(pattern, character):
            return character_class
    return _LETTER


class _Rule(NamedTuple):
    split: Callable[[_JoinedTexts], Spans]
    preprocess: Callable[[str], str] | None = None  # applied to each text before concatenation


_RULES = {
    "13a": _Rule(partial(_split_mteval, classify=_classify_13a, is_padded=True), _unescape_markup),
    "intl": _Rule(partial(_split_mteval, classify=_classify_intl, is_padded=False), str.rstrip),
    "zh": _Rule(partial(_split_mteval, classify=_classify_zh, is_padded=False), str.strip),
    "char": _Rule(_split_characters),
    "none": _Rule(_split_whitespace),
    "chrf++": _Rule(_split_outer_punctuation),
    "jiwer": _Rule(_split_jiwer),
    "coco": _Rule(_split_coco),
}
