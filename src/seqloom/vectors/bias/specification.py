"""Resolve word lists to row indices, and derive the bias subspace and the specific words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.svm import LinearSVC

from seqloom.errors import SeqloomError, warn
from seqloom.vectors.bias import english
from seqloom.vectors.bias.geometry import compute_subspace
from seqloom.vectors.bias.options import BiasOptions
from seqloom.vectors.bias.weat import read_weat_tests
from seqloom.vectors.matrices import IndexArray, iterate_row_blocks
from seqloom.vectors.table import VectorTable
from seqloom.vectors.vocabulary import quote_words
from seqloom.vectors.word_lists import Coverage, ListSource, find_words, read_word_pairs, read_words

_FREQUENT_WORD_COUNT = 50_000  # the classifier's training set, and the default measured words


class BiasSpecification:
    """A specification holds the subspace and row indices derived from the original vectors.

    Attributes:
        defining_pairs: The rows [P, 2] that define the subspace.
        equalised_pairs: The rows [P, 2] to equalise.
        basis: The orthonormal basis [K, D] of the subspace.
        is_specific: A mask [V] of the words that have the attribute by definition.
        classified_rows: The specific rows that the classifier added, by descending margin.
        neutral_rows: The frequent rows that are not specific.
        measured_rows: The rows whose leanings are reported.
        weat_tests: The name of each test, and the rows of its four word sets.
    """

    def __init__(self, vectors: VectorTable, options: BiasOptions) -> None:
        self.vectors, self.options = vectors, options
        self.coverage: list[Coverage] = []
        self._uses_defaults = options.pairs is None

        pairs = read_word_pairs(_get_source(options.pairs, english.PAIRS))
        self.defining_pairs = self._find_pairs(pairs, "Pairs", options.pairs)
        if not len(self.defining_pairs):
            message = "No pair has two distinct words in the vocabulary."
            if self._uses_defaults:
                message += " The default pairs are English; specify others with --pairs."
            raise SeqloomError(message)
        self.basis, self.variance_ratios = compute_subspace(
            vectors.get_unit_rows(self.defining_pairs), options.components, options.direction
        )
        self.poles = self._select_poles()

        if options.equalise is not None or self._uses_defaults:
            pairs = read_word_pairs(_get_source(options.equalise, english.EQUALISE))
            self._find_pairs(pairs, "Pairs to equalise", options.equalise)
        self.equalised_pairs = self._select_disjoint_pairs(pairs)
        self.is_specific = np.zeros(len(vectors), bool)
        self.is_specific[self._find_specific_rows(pairs)] = True

        requested_rows = np.empty(0, np.int64)
        if options.words is not None:
            rows = self._find_rows(read_words(options.words), "Words", options.words)
            requested_rows = _select_valid_rows(rows)
        self.classified_rows = np.empty(0, np.int64)
        if options.classify:
            self.classified_rows = self._classify_specific_rows(requested_rows)
        self.is_specific[self.classified_rows] = True
        self.neutral_rows = np.flatnonzero(~self.is_specific[:_FREQUENT_WORD_COUNT])
        self.measured_rows = self.neutral_rows
        if options.words is not None:
            self.measured_rows = requested_rows[~self.is_specific[requested_rows]]
        if not len(self.measured_rows):
            raise SeqloomError("No word is left to measure: each is out of vocabulary or specific.")
        self.weat_tests = self._resolve_weat_tests()

    def _find_rows(self, words: Sequence[str], name: str, source: ListSource | None) -> IndexArray:
        """Look up `words` and record their coverage. A `source` of None is a built-in list."""
        rows, coverage = find_words(self.vectors, words, name, self.options.match_case)
        if source is None:
            coverage = replace(coverage, name=f"{name} (built in)", is_builtin=True)
        else:
            coverage.warn_about_inexact_matches()
        self.coverage.append(coverage)
        return rows

    def _find_pairs(
        self, pairs: list[tuple[str, str]], name: str, source: ListSource | None
    ) -> IndexArray:
        return _select_valid_pairs(self._find_rows(_flatten_lists(pairs), name, source))

    def _find_case_variants(self, words: Sequence[str]) -> IndexArray:
        """Return the rows [C, N] of `words` in each letter case, so "king" also matches "King"."""
        rows = [find_words(self.vectors, words, "", self.options.match_case)[0]]
        if not self.options.match_case:
            converters = (str.lower, str.capitalize, str.upper)
            rows += [self.vectors.rows(map(convert_case, words)) for convert_case in converters]
        return np.array(rows)

    def _find_specific_rows(self, equalised_pairs: list[tuple[str, str]]) -> IndexArray:
        """Return the rows of the listed specific words, and of the words of all pairs."""
        words, source = [], self.options.specific
        if source is not None or self._uses_defaults:
            words = read_words(_get_source(source, english.SPECIFIC))
            self._find_rows(words, "Specific words", source)
        words += _flatten_lists(equalised_pairs)
        words += map(self.vectors.get_word, self.defining_pairs.ravel().tolist())
        return _select_valid_rows(self._find_case_variants(words))

    def _select_disjoint_pairs(self, pairs: list[tuple[str, str]]) -> IndexArray:
        """Keep each word's first pair in `pairs`, because a word can be equalised only once."""
        partners: dict[int, int] = {}
        selected_pairs, dropped_pairs = [], []
        for a, b in _select_valid_pairs(self._find_case_variants(_flatten_lists(pairs))).tolist():
            if a not in partners and b not in partners:
                partners |= {a: b, b: a}
                selected_pairs.append((a, b))
            elif partners.get(a) != b:
                dropped_pairs.append(f"{self.vectors.get_word(a)} {self.vectors.get_word(b)}")
        if dropped_pairs and self.options.equalise is not None:
            names = quote_words(dict.fromkeys(dropped_pairs))
            warn(f"These pairs are not equalised, since a word is in an earlier pair: {names}.")
        return np.array(selected_pairs, np.int64).reshape(-1, 2)

    def _select_poles(self) -> tuple[str, str]:
        """Return the first defining pair aligned with `basis[0]`, and warn of reversed pairs."""
        pairs, get_word = self.defining_pairs, self.vectors.get_word
        first, second = (self.vectors.get_unit_rows(pairs) @ self.basis[0]).T
        if not self._uses_defaults and len(reversed_pairs := pairs[first < second]):
            names = quote_words(" ".join(map(get_word, pair)) for pair in reversed_pairs)
            warn(f"These pairs point opposite to the others; check their word order: {names}.")
        positive, negative = map(get_word, pairs[np.argmax(first > second)])
        return positive, negative

    def _classify_specific_rows(self, excluded_rows: IndexArray) -> IndexArray:
        """Find unlisted specific rows with a linear SVM trained on listed versus frequent words."""
        vectors = self.vectors
        if self._uses_defaults:
            builtin_rows = _select_valid_rows(self._find_case_variants(english.NEUTRAL))
            excluded_rows = np.union1d(excluded_rows, builtin_rows)
        frequent_rows = np.arange(min(len(vectors), _FREQUENT_WORD_COUNT))
        training_rows = np.union1d(frequent_rows, self.is_specific.nonzero()[0])
        if self.is_specific[training_rows].all():
            return training_rows[:0]
        model = LinearSVC(dual=True, max_iter=10_000, random_state=self.options.seed)
        model.fit(vectors.get_unit_rows(training_rows), self.is_specific[training_rows])
        blocks = map(vectors.get_unit_rows, iterate_row_blocks(vectors.matrix))
        margins = np.concatenate([model.decision_function(block) for block in blocks])
        margins[self.is_specific] = margins[excluded_rows] = 0
        positive_rows = np.flatnonzero(margins > 0)
        return positive_rows[np.argsort(-margins[positive_rows])]

    def _resolve_weat_tests(self) -> list[tuple[str, list[IndexArray]]]:
        tests, source = [], self.options.weat
        default_tests = english.WEAT if self._uses_defaults else []
        for test in read_weat_tests(_get_source(source, default_tests)):
            rows = self._find_rows(_flatten_lists(test.word_sets), f"WEAT {test.name}", source)
            row_sets = np.split(rows, np.cumsum(list(map(len, test.word_sets)))[:-1])
            tests.append((test.name, list(map(_select_valid_rows, row_sets))))
        return tests


def _get_source(source: ListSource | None, default: ListSource) -> ListSource:
    return default if source is None else source


def _flatten_lists(word_lists: Sequence[Sequence[str]]) -> list[str]:
    return [word for words in word_lists for word in words]


def _select_valid_rows(rows: IndexArray) -> IndexArray:
    return np.unique(rows[rows >= 0])


def _select_valid_pairs(rows: IndexArray) -> IndexArray:
    pairs = rows.reshape(-1, 2)
    return np.asarray(pairs[(pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, 1])])
