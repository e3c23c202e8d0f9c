"""Split raw text into the words that have vectors."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import fmean

# Thai and Lao, Burmese, Khmer, kana, and Chinese characters.
UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
)
WORD_SHAPE_COUNT = 6

_UNSPACED_RUN = re.compile(f"[{UNSPACED_SCRIPTS}]+")
_SPACED_RUN = re.compile(f"[{UNSPACED_SCRIPTS}] (?=[{UNSPACED_SCRIPTS}])")
# Only hiragana and Chinese characters: the other scripts have long words.
_CLAUSE = re.compile("[\u3040-\u309f\u3400-\u9fff]{8}")
_MAX_MEAN_WORD_LENGTH = 5  # letters; longer runs of those scripts are clauses
_MARK = "\u0300"  # stands in for every combining mark, which `\w` does not match
_CLITIC = r"(?:n't|'(?:s|re|ve|ll|d|m))\b"
_LETTERS = {False: rf"[\w{_MARK}]", True: rf"(?:[^\W{UNSPACED_SCRIPTS}]|{_MARK})"}
_WORD = {
    by_letter: re.compile(rf"{_CLITIC}|\d+(?:[.,:]\d+)+|(?:(?!n't\b){letter})+|.{_MARK}*")
    for by_letter, letter in _LETTERS.items()
}
_OPENING, _CLOSING = "\"'([{“‘„«¿¡", "\"')]}”’»,;:!?….。、"
_POSSESSIVES = ("'s", "’s", "'S", "’S")


def is_unsegmented(texts: Sequence[str]) -> bool:
    """Return whether text in scripts without spaces has not been segmented into words."""
    sample = "\n".join(texts[:2_000])
    run_lengths = list(map(len, _UNSPACED_RUN.findall(sample)))
    is_spaced = len(_SPACED_RUN.findall(sample)) > len(run_lengths) / 3
    return not (is_spaced and fmean(run_lengths) <= _MAX_MEAN_WORD_LENGTH)


def convert_to_token(text: str) -> str:
    """Replace whitespace with underscores, so that `text` stays one token."""
    return "_".join(text.split())


def contains_clause(text: str) -> bool:
    """Return whether `text` has a run of hiragana or Chinese that is too long for one word."""
    return not text.isascii() and _CLAUSE.search(text) is not None


def split_words(chunk: str, by_letter: bool) -> list[str]:
    """Split `chunk` into lower-case words and punctuation: "Isn't!" gives "is", "n't" and "!".

    With `by_letter`, each character of a script without spaces is a word.
    """
    chunk = chunk.lower()
    if chunk.isascii() and chunk.isalnum():
        return [chunk]
    chunk = chunk.replace("’", "'")
    masked_chunk = "".join(_MARK if unicodedata.category(c)[0] == "M" else c for c in chunk)
    return [chunk[word.start() : word.end()] for word in _WORD[by_letter].finditer(masked_chunk)]


def find_word_bounds(token: str) -> tuple[int, int]:
    """Return the start and end offsets of `token` without its surrounding punctuation."""
    if token.isalnum() or not any(map(str.isalnum, token)):
        return 0, len(token)
    start, end = len(token) - len(token.lstrip(_OPENING)), len(token.rstrip(_CLOSING))
    core = token[start:end]
    if len(core) > 2 and core.endswith(_POSSESSIVES):
        return start, end - 2
    is_abbreviation = "." in core and max(map(len, core.split("."))) <= 2  # as U.S. is
    if is_abbreviation and token[end : end + 1] == ".":
        end += 1
    return start, end


def split_punctuation(token: str) -> tuple[list[str], int]:
    """Split the punctuation off `token`. Return the parts and the index of the word among them."""
    start, end = find_word_bounds(token)
    before, after = list(token[:start]), token[end:]
    possessive = [after[:2]] if after.startswith(_POSSESSIVES) else []
    return [*before, token[start:end], *possessive, *after[2 * len(possessive) :]], len(before)


def get_word_shape(word: str) -> int:
    """Return the word shape class of `word`, below `WORD_SHAPE_COUNT`, from its case and digits."""
    predicates = (
        word.islower(),
        word.istitle(),
        word.isupper(),
        word.lower() != word,
        word.isdigit(),
    )
    return next((index for index, is_match in enumerate(predicates) if is_match), len(predicates))
