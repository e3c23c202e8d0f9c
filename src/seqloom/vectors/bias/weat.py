"""Run the word embedding association test, WEAT (Caliskan et al. 2017)."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from seqloom.errors import SeqloomError
from seqloom.vectors.bias.geometry import EPSILON
from seqloom.vectors.matrices import Array
from seqloom.vectors.word_lists import ListSource, read_json, read_words

_SET_KEYS = ("first_target", "second_target", "first_attribute", "second_attribute")
_MAX_PERMUTATIONS, _PERMUTATIONS_PER_BATCH = 50_000, 2_000


@dataclass(frozen=True)
class WeatTest:
    name: str
    word_sets: list[list[str]]  # the targets X and Y, then the attributes A and B


@dataclass(frozen=True)
class WeatResult:
    """A result holds the statistics of one test.

    They are None unless each target set has two in-vocabulary words, and each attribute set one.
    """

    name: str
    sizes: list[int]  # the number of in-vocabulary words in X, Y, A and B
    difference: float | None = None  # the mean association of X minus that of Y
    effect_size: float | None = None
    p_value: float | None = None  # one-sided
    is_exact: bool = False  # whether `p_value` enumerates all partitions instead of sampling

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "sizes": self.sizes,
            "difference": self.difference,
            "effect_size": self.effect_size,
            "p_value": self.p_value,
            "is_exact": self.is_exact,
        }


def read_weat_tests(source: ListSource) -> list[WeatTest]:
    tests = read_json(source) if isinstance(source, str | os.PathLike) else source
    tests = tests if isinstance(tests, list | tuple) else [tests]
    return [_parse_test(test, number) for number, test in enumerate(tests, 1)]


def run_weat(name: str, vector_sets: list[Array], seed: int) -> WeatResult:
    """Run the test on `vector_sets`, the unit vectors of X, Y, A and B."""
    sizes = [len(rows) for rows in vector_sets]
    if min(sizes[:2]) < 2 or not min(sizes[2:]):
        return WeatResult(name, sizes)
    x, y, a, b = (rows.astype(np.float64) for rows in vector_sets)
    associations = np.concatenate([x, y]) @ (a.mean(axis=0) - b.mean(axis=0))
    difference = float(associations[: len(x)].mean() - associations[len(x) :].mean())
    std = float(associations.std(ddof=1))
    if std < EPSILON:  # the effect size would be a ratio of rounding errors
        return WeatResult(name, sizes, 0.0, 0.0, 1.0, True)
    p_value, is_exact = _compute_p_value(associations, len(x), seed)
    return WeatResult(name, sizes, difference, difference / std, p_value, is_exact)


def _compute_p_value(associations: Array, x_size: int, seed: int) -> tuple[float, bool]:
    """Return the permutation p-value of the sum of the first `x_size` values, and `is_exact`."""
    observed = (
        associations[:x_size].sum() - 1e-12
    )  # tolerance for ties under another summation order
    if math.comb(len(associations), x_size) <= _MAX_PERMUTATIONS:
        sums = np.fromiter(map(sum, combinations(associations.tolist(), x_size)), np.float64)
        return float(np.mean(sums >= observed)), True
    rng, extreme_count = np.random.default_rng(seed), 0
    for _ in range(_MAX_PERMUTATIONS // _PERMUTATIONS_PER_BATCH):
        permuted = rng.permuted(np.tile(associations, (_PERMUTATIONS_PER_BATCH, 1)), axis=1)
        extreme_count += int(np.sum(permuted[:, :x_size].sum(axis=1) >= observed))
    return (extreme_count + 1) / (_MAX_PERMUTATIONS + 1), False


def _parse_test(test: Any, number: int) -> WeatTest:
    names, word_sets = [], []
    for key in _SET_KEYS:
        entry = test.get(key) if isinstance(test, Mapping) else None
        words = entry.get("words") if isinstance(entry, Mapping) else entry
        if not isinstance(words, list | tuple) or not words:
            raise SeqloomError(
                f"WEAT test {number} has no words for {key}. A test is an object with "
                f'{", ".join(_SET_KEYS)}, each a list of words or {{"name": ..., "words": [...]}}.'
            )
        word_sets.append(read_words(words))
        first_word = word_sets[-1][0]
        names.append(entry.get("name", first_word) if isinstance(entry, Mapping) else first_word)
    return WeatTest("{} / {} with {} / {}".format(*names), word_sets)
