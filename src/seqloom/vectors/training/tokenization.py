"""Convert whitespace-separated tokens to words, processing each distinct token once."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from seqloom.data.text import normalize_text
from seqloom.vectors.training.corpus_source import INNER_SPACE

_JOINERS = "'’-‐‑.·׳״"  # inside a word, as in don't, e-mail and u.s
_MIN_ATTACHED_FRACTION = 0.02  # prose has about 0.1; tokenised text has only its abbreviations
_MAX_CJK_WORD_LENGTH = 6  # characters; few words of Chinese, Japanese or Korean have more


def has_attached_punctuation(tokens: Sequence[str], counts: Sequence[int]) -> bool:
    """Return whether enough `tokens` end with punctuation to indicate untokenised prose."""
    attached_count = sum(
        count
        for token, count in zip(tokens, counts, strict=True)
        if len(token) > 1
        and not token[-1].isalnum()
        and unicodedata.category(token[-1]) == "Po"
        and unicodedata.category(token[-2])[0] in "LMN"
    )
    return attached_count > _MIN_ATTACHED_FRACTION * sum(counts)


def has_unsegmented_clauses(words: Sequence[str], counts: Sequence[int]) -> bool:
    """Return whether `words` look like Chinese or Japanese that is split only at punctuation."""
    sizes = [len(word) * count for word, count in zip(words, counts, strict=True)]
    unsegmented_size = sum(
        size
        for word, size in zip(words, sizes, strict=True)
        if len(word) > _MAX_CJK_WORD_LENGTH and unicodedata.east_asian_width(word[1]) == "W"
    )
    return 3 * unsegmented_size > sum(sizes)


def split_tokens(tokens: Sequence[str], lowercase: bool, punctuation: str) -> list[list[str]]:
    """Split each of `tokens` into zero or more words."""
    split = _create_splitter(tokens, punctuation)

    def split_token(token: str) -> list[str]:
        token = token.lower() if lowercase else token
        parts = split(token) if token.isascii() else _split_normalized(token, split)
        return [part.replace(INNER_SPACE, " ") for part in parts] if INNER_SPACE in token else parts

    return list(map(split_token, tokens))


def is_word(text: str) -> bool:
    return any(map(str.isalnum, text))


def _split_normalized(token: str, split: Callable[[str], list[str]]) -> list[str]:
    return [
        word for part in normalize_text(token).split(" ") if part.strip() for word in split(part)
    ]


def _create_splitter(tokens: Sequence[str], punctuation: str) -> Callable[[str], list[str]]:
    if punctuation == "keep":
        return lambda token: [token]
    # `re` has no Unicode categories, and its \w would split Hindi words at their vowel signs.
    characters = set(normalize_text("".join(tokens))) | set(_JOINERS)
    marks = re.escape(
        "".join(
            character
            for character in characters - {"_"}
            if unicodedata.category(character)[0] == "P"
        )
    )
    joiner = rf"(?:[{re.escape(_JOINERS)}]|(?<=\d)[,:](?=\d))"
    word = rf"[^{marks}]+(?:{joiner}[^{marks}]+)*"
    return re.compile(word if punctuation == "drop" else rf"{word}|[{marks}]").findall
