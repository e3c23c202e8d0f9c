"""Store word vectors, look up words, and answer nearest-neighbour and analogy queries."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqloom.errors import SeqloomError, check_choice, format_count
from seqloom.vectors import search
from seqloom.vectors.matrices import (
    Array,
    FloatArray,
    IndexArray,
    compute_row_norms,
    normalize_rows,
)
from seqloom.vectors.search import AnalogyMethod
from seqloom.vectors.vocabulary import PackedVocabulary, Vocabulary, quote_words, validate_words

_MAX_SUGGESTIONS, _MIN_SUGGESTION_SIMILARITY = 3, 0.6


class Neighbour(NamedTuple):
    word: str
    score: float

    def to_dict(self) -> dict[str, Any]:
        return {"word": self.word, "score": self.score}


class UnknownWordError(SeqloomError, KeyError):
    __str__ = SeqloomError.__str__  # KeyError.__str__ would quote the message


class VectorTable:
    """A table holds one immutable vector for each word. `Vectors` adds files and analyses to it.

    Attributes:
        matrix: The vectors [V, D], as a read-only float32 view. Do not modify the source array.
        lengths: The norm [V] of each row.
        counts: The frequency [V] of each word in the training corpus, or None.
        extras: Further arrays by name, such as the context vectors for continued training.
        metadata: Any JSON values. Only the native format stores `counts`, `extras` and `metadata`.
    """

    def __init__(
        self,
        words: Iterable[str],
        matrix: ArrayLike,
        counts: ArrayLike | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self._vocabulary: Vocabulary | PackedVocabulary = Vocabulary(words)
        self.matrix: FloatArray = np.asarray(matrix, np.float32, order="C").view()
        self.matrix.flags.writeable = False
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words) or not self.matrix.size:
            raise SeqloomError(
                "matrix must be non-empty and have one row for each word; got "
                f"{format_count(len(self.words), 'word')} and a matrix of shape "
                f"{self.matrix.shape}."
            )
        self.lengths = compute_row_norms(self.matrix)
        if len(invalid_rows := np.flatnonzero(~np.isfinite(self.lengths))):
            names = quote_words(self.words[row] for row in invalid_rows)
            raise SeqloomError(f"The vectors of these words have no finite norm: {names}.")
        self.counts = None if counts is None else np.asarray(counts, np.int64)
        if self.counts is not None and self.counts.shape != (len(self),):
            raise SeqloomError(f"There are {len(self):,} words but {self.counts.size:,} counts.")
        self.extras = {name: np.asarray(array) for name, array in (extras or {}).items()}
        invalid_names = [n for n, array in self.extras.items() if array.dtype.kind not in "biuf"]
        if invalid_names:
            raise SeqloomError(
                f"extras must be numeric arrays; these are not: {quote_words(invalid_names)}."
            )
        self.metadata = dict(metadata or {})

    @property
    def words(self) -> list[str]:
        """Return the words in row order. A native file decodes them on first access."""
        return self._vocabulary.words

    @property
    def dim(self) -> int:
        return int(self.matrix.shape[1])

    def __len__(self) -> int:
        return len(self.matrix)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and bool(self.rows([word])[0] >= 0)

    def __getitem__(self, words: str | Iterable[str]) -> FloatArray:
        """Return the vector [D] of one word, or the vectors [N, D] of several."""
        if isinstance(words, str):
            return self[[words]].reshape(-1)
        return self.matrix[self.require_rows(words)]

    def __repr__(self) -> str:
        shape = f"{format_count(len(self), 'word')}, {format_count(self.dim, 'dimension')}"
        return f"<{type(self).__name__}: {shape}>"

    def get_word(self, row: int) -> str:
        return self._vocabulary.get_word(range(len(self))[row])

    def rows(self, words: Iterable[str], *, any_case: bool = False) -> IndexArray:
        """Return the row index of each word, or -1. NFC and NFD spellings match each other.

        With `any_case`, also try a missing word in lower, capitalised, title and upper case.
        """
        words = validate_words(words)
        rows = self._vocabulary.find_rows(words)
        case_converters: list[Callable[[str], str]] = [str]
        if any_case:
            case_converters += [str.lower, str.capitalize, str.title, str.upper]
        for convert_case in case_converters:
            for form in ("NFC", "NFD"):
                variants = {
                    index: variant
                    for index in np.flatnonzero(rows < 0).tolist()
                    if (variant := unicodedata.normalize(form, convert_case(words[index])))
                    != words[index]
                }
                if variants:
                    rows[list(variants)] = self._vocabulary.find_rows(list(variants.values()))
        return rows

    def require_rows(self, words: Iterable[str]) -> IndexArray:
        """Return the row index of each word, or raise `UnknownWordError` with suggestions."""
        words = validate_words(words)
        rows = self.rows(words)
        if missing_words := list(dict.fromkeys(words[i] for i in np.flatnonzero(rows < 0))):
            message = f"There is no vector for {quote_words(missing_words)}."
            if suggestions := self.suggest(missing_words[0]):
                prefix = f"For {missing_words[0]!r}, did" if len(missing_words) > 1 else "Did"
                message += f" {prefix} you mean {' or '.join(map(repr, suggestions))}?"
            raise UnknownWordError(message)
        return rows

    def suggest(self, word: str) -> list[str]:
        """Return up to three words at a small edit distance from `word`. Lower rows win ties."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        matches = process.extract(
            word,
            self.words,
            scorer=OSA.normalized_similarity,
            processor=str.lower,
            limit=_MAX_SUGGESTIONS,
            score_cutoff=_MIN_SUGGESTION_SIMILARITY,
        )
        return [match for match, _, _ in matches]

    def get_unit_rows(self, rows: NDArray[np.integer[Any]] | slice) -> FloatArray:
        """Return the vectors at `rows`, scaled to unit norm."""
        return normalize_rows(self.matrix[rows])

    def similarity(self, first: str, second: str) -> float:
        """Return the cosine similarity of two words."""
        first_vector, second_vector = normalize_rows(self[[first, second]])
        return float(first_vector @ second_vector)

    def similar(self, query: str | ArrayLike, top: int = 10) -> list[Neighbour]:
        """Return the `top` words nearest by cosine to a vector, or to a word other than itself."""
        if isinstance(query, str):
            return self.similar_batch([query], top)[0]
        if np.asarray(query).dtype.kind not in "iuf":
            raise SeqloomError("query must be a word or a vector; for several, use similar_batch.")
        return self.similar_batch(np.asarray(query)[None], top)[0]

    def similar_batch(self, queries: Iterable[str] | Array, top: int = 10) -> list[list[Neighbour]]:
        """Apply `similar` to each word or matrix row in `queries`, much faster than a loop."""
        excluded_rows: list[list[int]]
        if isinstance(queries, np.ndarray) and queries.dtype.kind in "iuf":
            if queries.shape[1:] != (self.dim,) or not np.isfinite(queries).all():
                raise SeqloomError(f"A query vector must have {self.dim} finite values.")
            terms, excluded_rows = normalize_rows(queries.astype(np.float32)), [[]] * len(queries)
        else:
            rows = self.require_rows(queries)
            terms, excluded_rows = self.get_unit_rows(rows), rows[:, None].tolist()
        term_indices = np.arange(len(terms))[:, None]
        return self._find_neighbours(terms, term_indices, search.score_cosine, excluded_rows, top)

    def analogy(
        self,
        a: str,
        b: str,
        c: str,
        top: int = 10,
        *,
        method: AnalogyMethod = "add",
        allow_question_words: bool = False,
    ) -> list[Neighbour]:
        """Return the `top` words x for "a is to b as c is to x", by 3CosAdd or 3CosMul."""
        return self.analogy_batch(
            [(a, b, c)], top, method=method, allow_question_words=allow_question_words
        )[0]

    def analogy_batch(
        self,
        questions: Iterable[Sequence[str]],
        top: int = 10,
        *,
        method: AnalogyMethod = "add",
        allow_question_words: bool = False,
    ) -> list[list[Neighbour]]:
        """Apply `analogy` to each (a, b, c) in `questions`, much faster than a loop."""
        check_choice("method", method, search.ANALOGY_SCORERS)
        triples = [validate_words(question) for question in questions]
        if any(len(triple) != 3 for triple in triples):
            raise SeqloomError("An analogy question must have three words: a, b and c.")
        rows = self.require_rows(word for triple in triples for word in triple).reshape(-1, 3)
        term_rows, inverse = np.unique(rows, return_inverse=True)
        terms, term_indices = self.get_unit_rows(term_rows), inverse.reshape(-1, 3)
        excluded_rows = [[]] * len(rows) if allow_question_words else rows.tolist()
        scorer = search.ANALOGY_SCORERS[method]
        answers = self._find_neighbours(terms, term_indices, scorer, excluded_rows, top)
        if method == "mul":
            return answers
        # Dividing by the norm of b - a + c converts the sum of cosines into a cosine.
        norms = (float(np.linalg.norm(scorer(*terms[indices]))) or 1 for indices in term_indices)
        return [
            [Neighbour(word, score / norm) for word, score in neighbours]
            for neighbours, norm in zip(answers, norms, strict=True)
        ]

    def _find_neighbours(
        self,
        terms: FloatArray,
        queries: IndexArray,
        scorer: search.Scorer,
        excluded_rows: Sequence[Sequence[int]],
        top: int,
    ) -> list[list[Neighbour]]:
        search.validate_count("top", top)
        if not terms.any(axis=1).all():
            raise SeqloomError("A query vector is all zeros, so its cosines are undefined.")
        results = search.find_top_rows(
            self.matrix, self.lengths, terms, queries, scorer, excluded_rows, top
        )
        get_word = self._vocabulary.get_word
        return [
            list(map(Neighbour, map(get_word, rows.tolist()), scores.tolist(), strict=True))
            for rows, scores in results
        ]
