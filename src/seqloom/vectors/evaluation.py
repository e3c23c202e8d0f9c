"""Score word vectors on analogy questions and on word pairs with similarity ratings."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import SeqloomError, check_choice, warn
from seqloom.vectors import search
from seqloom.vectors.matrices import Array, IndexArray, normalize_rows
from seqloom.vectors.search import AnalogyMethod
from seqloom.vectors.table import VectorTable
from seqloom.vectors.word_lists import (
    ListSource,
    ParsedList,
    Row,
    is_number,
    parse_number,
    read_rows,
)

_DEFAULT_SECTION = "questions"
_MAX_HEADER_LINES = 3


class EvaluationKeywords(TypedDict, total=False):
    top_words: int
    match_case: bool
    method: AnalogyMethod
    allow_question_words: bool


@dataclass(frozen=True)
class AnalogyBenchmark:
    name: str
    sections: dict[str, list[list[str]]]  # each question is [a, b, c, d]


@dataclass(frozen=True)
class SimilarityBenchmark:
    name: str
    pairs: list[tuple[str, str, float]]


Benchmark = AnalogyBenchmark | SimilarityBenchmark


@dataclass(frozen=True)
class AnalogyScore:
    """A score holds the counts and metrics of analogy questions. An undefined metric is None."""

    questions: int
    covered: int  # questions whose four words are in the vocabulary
    correct: int
    accuracy: float | None  # as a percentage of the covered questions
    parallelism: float | None  # the mean cosine between the offsets b - a of a section's pairs
    sections: dict[str, AnalogyScore]

    def to_dict(self) -> dict[str, Any]:
        return {
            "questions": self.questions,
            "covered": self.covered,
            "correct": self.correct,
            "accuracy": self.accuracy,
            "parallelism": self.parallelism,
            "sections": {name: section.to_dict() for name, section in self.sections.items()},
        }


@dataclass(frozen=True)
class SimilarityScore:
    """A score holds the correlations of cosines with ratings. An undefined correlation is None."""

    pairs: int
    covered: int  # pairs whose two words are in the vocabulary
    spearman: float | None
    pearson: float | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "pairs": self.pairs,
            "covered": self.covered,
            "spearman": self.spearman,
            "pearson": self.pearson,
        }


Score = AnalogyScore | SimilarityScore


def read_benchmark(source: ListSource | Benchmark) -> Benchmark:
    """Read a file, rows of questions or ratings, or a mapping of section names to questions."""
    if isinstance(source, AnalogyBenchmark | SimilarityBenchmark):
        return source
    if isinstance(source, Mapping):
        source = [row for name, rows in source.items() for row in [f": {name}", *rows]]
    parsed = read_rows(source)
    if sum(map(_has_rating, parsed.rows)) >= len(parsed.rows) / 2:
        return _parse_ratings(parsed)
    return _parse_analogies(parsed)


def evaluate_vectors(
    vectors: VectorTable,
    data: ListSource | Benchmark,
    top_words: int = 300_000,
    match_case: bool = False,
    method: AnalogyMethod = "add",
    allow_question_words: bool = False,
) -> Score:
    search.validate_count("top_words", top_words)
    check_choice("method", method, search.ANALOGY_SCORERS)
    benchmark = read_benchmark(data)
    index = _CaseFoldingIndex(vectors.words[:top_words], match_case)
    score: Score
    if isinstance(benchmark, SimilarityBenchmark):
        score = _score_ratings(vectors, index, benchmark)
    else:
        score = _score_analogies(vectors, index, benchmark, method, allow_question_words)
    if not score.covered:
        warn(f"{benchmark.name}: every item has an out-of-vocabulary word.")
    return score


class _CaseFoldingIndex:
    """The index maps all case variants of a word to the row of the first, as gensim does."""

    def __init__(self, words: Sequence[str], match_case: bool) -> None:
        self._match_case = match_case
        self._row_by_key: dict[str, int] = {}
        self.canonical_rows = [
            self._row_by_key.setdefault(self._fold_word(word), row)
            for row, word in enumerate(words)
        ]
        self._variant_rows: dict[int, list[int]] = {}
        for row, canonical_row in enumerate(self.canonical_rows):
            if row != canonical_row:
                self._variant_rows.setdefault(canonical_row, []).append(row)

    def find_rows(self, items: Iterable[Sequence[str]], width: int) -> IndexArray:
        """Return the canonical rows [N, width] of `items`, with -1 for an unknown word."""
        rows = [self._row_by_key.get(self._fold_word(word), -1) for item in items for word in item]
        return np.array(rows, np.int64).reshape(-1, width)

    def add_variant_rows(self, rows: list[int]) -> list[int]:
        return [*rows, *(variant for row in rows for variant in self._variant_rows.get(row, ()))]

    def _fold_word(self, word: str) -> str:
        return unicodedata.normalize("NFC", word if self._match_case else word.upper())


def _score_analogies(
    vectors: VectorTable,
    index: _CaseFoldingIndex,
    benchmark: AnalogyBenchmark,
    method: AnalogyMethod,
    allow_question_words: bool,
) -> AnalogyScore:
    section_rows = [index.find_rows(questions, 4) for questions in benchmark.sections.values()]
    covered_rows = [rows[(rows >= 0).all(axis=1)] for rows in section_rows]
    questions = np.concatenate(covered_rows)  # [Q, 4]
    term_rows, inverse = np.unique(questions[:, :3], return_inverse=True)
    excluded_rows = [
        [] if allow_question_words else index.add_variant_rows(triple)
        for triple in questions[:, :3].tolist()
    ]
    word_count = len(index.canonical_rows)
    answers = search.find_top_rows(
        vectors.matrix[:word_count],
        vectors.lengths[:word_count],
        vectors.get_unit_rows(term_rows),
        inverse.reshape(-1, 3),
        search.ANALOGY_SCORERS[method],
        excluded_rows,
        top_k=1,
    )
    predictions = [index.canonical_rows[rows[0]] if len(rows) else -1 for rows, _ in answers]
    is_correct = np.array(predictions) == questions[:, 3]
    section_results = np.split(is_correct, np.cumsum(list(map(len, covered_rows)))[:-1])
    sections = {
        name: _summarize_answers(
            len(benchmark.sections[name]), results, _compute_parallelism(vectors, rows), {}
        )
        for name, rows, results in zip(
            benchmark.sections, covered_rows, section_results, strict=True
        )
    }
    cosines = [score.parallelism for score in sections.values() if score.parallelism is not None]
    parallelism = float(np.mean(cosines)) if cosines else None
    return _summarize_answers(sum(map(len, section_rows)), is_correct, parallelism, sections)


def _summarize_answers(
    question_count: int,
    is_correct: NDArray[np.bool_],
    parallelism: float | None,
    sections: dict[str, AnalogyScore],
) -> AnalogyScore:
    accuracy = 100 * float(is_correct.mean()) if len(is_correct) else None
    return AnalogyScore(
        question_count, len(is_correct), int(is_correct.sum()), accuracy, parallelism, sections
    )


def _compute_parallelism(vectors: VectorTable, questions: IndexArray) -> float | None:
    pairs = np.unique(questions.reshape(-1, 2), axis=0)
    if len(pairs) < 2:
        return None
    offsets = normalize_rows(
        vectors.get_unit_rows(pairs[:, 1]) - vectors.get_unit_rows(pairs[:, 0])
    )
    # The squared sum contains all pairwise dot products; subtract those of an offset with itself.
    product_sum = np.square(offsets.sum(axis=0)).sum() - np.square(offsets).sum()
    return float(product_sum / (len(pairs) * (len(pairs) - 1)))


def _score_ratings(
    vectors: VectorTable, index: _CaseFoldingIndex, benchmark: SimilarityBenchmark
) -> SimilarityScore:
    rows = index.find_rows((pair[:2] for pair in benchmark.pairs), 2)
    is_covered = (rows >= 0).all(axis=1)
    ratings = np.array([rating for _, _, rating in benchmark.pairs])[is_covered]
    first_rows, second_rows = rows[is_covered].T
    cosines = (vectors.get_unit_rows(first_rows) * vectors.get_unit_rows(second_rows)).sum(axis=1)
    spearman = _compute_correlation(_rank_values(ratings), _rank_values(cosines))
    pearson = _compute_correlation(ratings, cosines)
    return SimilarityScore(len(rows), len(ratings), spearman, pearson)


def _compute_correlation(first: Array, second: Array) -> float | None:
    if len(first) < 2 or not np.ptp(first) or not np.ptp(second):
        return None
    return float(np.corrcoef(first, second)[0, 1])


def _rank_values(values: Array) -> NDArray[np.float64]:
    """Rank `values`, averaging ties. Importing `scipy.stats` takes longer than an evaluation."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[inverse])


def _has_rating(row: Row) -> bool:
    cells = row.cells
    is_question = len(cells) == 4 and all(cell.isdigit() or not is_number(cell) for cell in cells)
    return not is_question and any(map(is_number, cells[2:]))


def _parse_analogies(parsed: ParsedList) -> AnalogyBenchmark:
    sections: dict[str, list[list[str]]] = {}
    section_name = _DEFAULT_SECTION
    for row in parsed.rows:
        if row.cells[0].startswith(":"):
            section_name = " ".join(row.cells).lstrip(": ")
        elif len(row.cells) == 4:
            sections.setdefault(section_name, []).append(row.cells)
        else:
            raise parsed.create_row_error(row, "four words, ': SECTION', or two words and a rating")
    if not sections:
        raise SeqloomError(f"{parsed.name} contains no questions.")
    return AnalogyBenchmark(parsed.name, sections)


def _parse_ratings(parsed: ParsedList) -> SimilarityBenchmark:
    """Take the first number after the words as the rating, skipping SimLex-999's POS column."""
    pairs: list[tuple[str, str, float]] = []
    rating_column = None
    for row_index, row in enumerate(parsed.rows):
        numbers = enumerate(map(parse_number, row.cells[2:]))
        match = next(((column, value) for column, value in numbers if value is not None), None)
        if match is None and not pairs and row_index < _MAX_HEADER_LINES:
            parsed.warn_about_header(row)
            continue
        if match is None or rating_column not in (None, match[0]):
            raise parsed.create_row_error(row, "two words and a rating")
        rating_column, rating = match
        pairs.append((row.cells[0], row.cells[1], rating))
    if all(first.isdigit() for first, _, _ in pairs):
        raise SeqloomError(f"{parsed.name} starts each row with a number. Remove that column.")
    return SimilarityBenchmark(parsed.name, pairs)
