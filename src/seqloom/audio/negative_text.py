"""Generate negative text for a wake phrase: near misses, and pseudowords for other phonemes."""

import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from rapidfuzz.distance import Levenshtein

_ONSETS = (
    "- - - b ch d f g h j k l l m m n n p r r s s sh t t th v w y z br fl gr pl sp st tr".split()
)
_VOWELS = "a a a e e e i i o o u ee oo ay ow oy".split()
_CODAS = "- - - - - - - - - d k l m n n ng nd r r s s st t t x z".split()
_SCRIPT_BLOCK = 64  # code points within this distance are mostly of one script
_NUMBER_PROBABILITY, _REPLACEMENT_PROBABILITY = 0.08, 0.85
_MIN_EDIT_FRACTION, _ATTEMPTS_PER_RESULT = 0.34, 4


def generate_pseudowords(count: int, phrase: str, rng: np.random.Generator) -> str:
    """Return `count` pseudowords. Some are numbers, which a voice reads as real words."""
    words = (
        str(rng.integers(1_000))
        if rng.random() < _NUMBER_PROBABILITY
        else _generate_syllables(phrase, rng, 3)
        for _ in range(count)
    )
    return " ".join(words)


def generate_near_misses(
    phrase: str, count: int, pronounce: Callable[[str], str], rng: np.random.Generator
) -> list[str]:
    """Return up to `count` texts that share a substring with `phrase` but differ in phonemes."""

    def get_phonemes(text: str) -> str:
        return "".join(c for c in pronounce(text) if unicodedata.category(c) == "Ll")

    def generate_candidates() -> Iterator[str]:
        for _ in range(_ATTEMPTS_PER_RESULT * count):
            length = max(1, round(len(phrase) * rng.uniform(0.3, 0.7)))
            max_start = len(phrase) - length
            start = rng.choice([0, max_start, int(rng.integers(max_start + 1))])
            replacement = _generate_syllables(phrase, rng, 2)
            if rng.random() >= _REPLACEMENT_PROBABILITY:
                replacement = ""
            yield phrase[:start] + replacement + phrase[start + length :]

    phrase_phonemes = get_phonemes(phrase)

    def is_distinct(text: str) -> bool:
        phonemes = get_phonemes(text)
        variants = phonemes, phonemes[: len(phrase_phonemes)], phonemes[-len(phrase_phonemes) :]
        distance = min(Levenshtein.distance(phrase_phonemes, part) for part in variants)
        return bool(phonemes) and distance >= _MIN_EDIT_FRACTION * len(phrase_phonemes)

    return list(islice(filter(is_distinct, generate_candidates()), count))


def _generate_syllables(phrase: str, rng: np.random.Generator, max_count: int) -> str:
    count = rng.integers(1, max_count + 1)
    letters = [letter for letter in phrase if letter.isalpha()]
    if all("LATIN" in unicodedata.name(letter, "") for letter in letters):
        parts = [rng.choice(part) for _ in range(count) for part in (_ONSETS, _VOWELS, _CODAS)]
        return "".join(parts).replace("-", "")
    shifts = rng.integers(-_SCRIPT_BLOCK // 4, _SCRIPT_BLOCK // 4, 2 * count)
    nearby_characters = (chr(max(0, ord(rng.choice(letters)) + shift)) for shift in shifts)
    return "".join(filter(str.isalpha, nearby_characters)) or letters[0]
