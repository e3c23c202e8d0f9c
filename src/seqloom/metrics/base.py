"""Define the `Metric` interface and the validated `Corpus` that it counts.

A metric is a row of additive counts for each sentence, and a formula over their sums.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqloom.cores import resolve_threads
from seqloom.errors import SeqloomError, format_count
from seqloom.metrics.interning import IntArray

CountArray = NDArray[Any]  # integers, unless the metric is a mean of sentence scores
FloatArray = NDArray[np.float64]
TextArray = NDArray[np.object_]
Texts = Iterable[str]
TextsPerOutput = Iterable[Iterable[str]]

_MAX_THREADS = 4  # each holds the arrays of a chunk, and all contend for the GIL
_INVALID_OUTPUTS = "outputs must be a list of strings, such as ['a cat']."
_INVALID_REFERENCES = (
    "Pass either references, a list with one string for each output, or references_per_output, "
    "with a list of strings for each output."
)


@dataclass(frozen=True)
class Corpus:
    """Hold the outputs of one system and their references."""

    outputs: TextArray  # [sentences]
    references: TextArray  # [sum of reference_counts], grouped by output
    reference_counts: IntArray  # [sentences]
    is_normalized: bool = False  # whether NFC was applied on reading

    @classmethod
    def from_texts(
        cls, outputs: Texts, references: Texts | None, references_per_output: TextsPerOutput | None
    ) -> Corpus:
        """Validate the arguments of `Metric.score`.

        Toolkits disagree on how references nest, so a list of lists in `references` is rejected.
        """
        if references is not None and references_per_output is None:
            flat_references = _to_text_array(references, _INVALID_REFERENCES)
            reference_counts = np.ones(len(flat_references), np.int64)
        elif references is None and references_per_output is not None:
            groups = _to_list(references_per_output, _INVALID_REFERENCES)
            if not set(map(type, groups)) <= {list, tuple}:
                groups = [_to_list(group, _INVALID_REFERENCES, allow_sets=True) for group in groups]
            flat_references = _to_text_array(chain.from_iterable(groups), _INVALID_REFERENCES)
            reference_counts = np.fromiter(map(len, groups), np.int64)
        else:
            raise SeqloomError(_INVALID_REFERENCES)
        output_array = _validate_outputs(outputs, len(reference_counts))
        if not reference_counts.all():
            raise SeqloomError(f"Output {reference_counts.argmin() + 1:,} has no references.")
        return cls(output_array, flat_references, reference_counts)

    def replace_outputs(self, outputs: Texts) -> Corpus:
        """Return a corpus with another system's `outputs` and the same references."""
        return replace(self, outputs=_validate_outputs(outputs, len(self)))

    def __len__(self) -> int:
        return len(self.outputs)

    @property
    def signature(self) -> str:
        min_count, max_count = self.reference_counts.min(), self.reference_counts.max()
        signature = f"refs:{min_count}"
        if max_count > min_count:
            signature += f"-{max_count}"
        if self.is_normalized:
            signature += "|nfc:yes"
        return signature

    @cached_property
    def reference_offsets(self) -> IntArray:
        """Return the index in `references` of each output's first reference."""
        return np.append(0, self.reference_counts[:-1].cumsum())

    def split_chunks(self, chunk_characters: int, *, keep_order: bool = False) -> list[IntArray]:
        """Split the row indices into chunks of about `chunk_characters`.

        All rows of a chunk have the same reference count. Unless `keep_order` is set, rows are
        first sorted by that count.
        """
        output_lengths, reference_lengths = (
            np.fromiter(map(len, texts.tolist()), np.int64) + 1
            for texts in (self.outputs, self.references)
        )
        rows = np.arange(len(self)) if keep_order else self.reference_counts.argsort(kind="stable")
        row_lengths = output_lengths + np.add.reduceat(reference_lengths, self.reference_offsets)
        chunk_indices = row_lengths[rows].cumsum() // chunk_characters
        boundaries = np.diff(chunk_indices) | np.diff(self.reference_counts[rows])
        return np.split(rows, np.flatnonzero(boundaries) + 1)

    def get_chunk_texts(self, rows: IntArray) -> list[str]:
        """Return the outputs of `rows`, then their first references, their second, and so on."""
        indices = self.reference_offsets[rows] + np.arange(self.reference_counts[rows[0]])[:, None]
        return [*self.outputs[rows].tolist(), *self.references[indices.ravel()].tolist()]


@dataclass(frozen=True)
class Score:
    """Hold the corpus-level value of one metric, in percent."""

    metric: str
    score: float
    signature: str  # the settings that the score depends on
    note: str | None = None  # context for the score, such as the cause of a 0
    details: dict[str, Any] = field(default_factory=dict, compare=False)  # intermediate values

    def __float__(self) -> float:
        return self.score


class Metric(ABC):
    """Compute a score from per-sentence counts, which can be summed over any subset."""

    name: str
    signature: str
    tokenizer: str | None = None  # None unless the metric counts words

    def __init__(self, *, lowercase: bool = False) -> None:
        self.preprocess: Callable[[str], str] | None = str.lower if lowercase else None
        self.signature = f"case:{'lower' if lowercase else 'mixed'}"

    @abstractmethod
    def count_corpus(self, corpus: Corpus, threads: int | None = None) -> CountArray:
        """Return the counts of a validated `corpus`, as [sentences, columns]."""

    @abstractmethod
    def compute_scores(self, totals: CountArray) -> FloatArray:
        """Return the score of each row of summed counts: [..., columns] to [...]."""

    def formula(self, totals: ArrayLike) -> float:
        """Return the score of the sentences whose counts sum to `totals`."""
        return float(self.compute_scores(np.asarray(totals)))

    def counts(
        self, outputs: Texts, references_per_output: TextsPerOutput, *, threads: int | None = None
    ) -> CountArray:
        """Return a row of additive counts for each output, as [sentences, columns]."""
        return self.count_corpus(Corpus.from_texts(outputs, None, references_per_output), threads)

    def score(
        self,
        outputs: Texts,
        references: Texts | None = None,
        *,
        references_per_output: TextsPerOutput | None = None,
        threads: int | None = None,
    ) -> Score:
        """Score `outputs` against one reference each, or against `references_per_output`."""
        corpus = Corpus.from_texts(outputs, references, references_per_output)
        return self.summarize_counts(self.count_corpus(corpus, threads), corpus)

    def score_sentences(self, counts: CountArray) -> FloatArray:
        """Return the sentence-level score of each row of `counts`."""
        return self.compute_scores(counts)

    def summarize_counts(self, counts: CountArray, corpus: Corpus) -> Score:
        totals, signature = counts.sum(0), f"{self.signature}|{corpus.signature}"
        note, details = self._format_note(totals), self._compute_details(totals)
        return Score(self.name, self.formula(totals), signature, note, details)

    def _preprocess_texts(self, texts: list[str]) -> list[str]:
        return list(map(self.preprocess, texts)) if self.preprocess else texts

    def _format_note(self, totals: CountArray) -> str | None:
        return None

    def _compute_details(self, totals: CountArray) -> dict[str, Any]:
        return {}


class SentenceMetric(Metric):
    """Compute each sentence's counts independently, in chunks that run on several threads."""

    # Small enough to bound memory, and large enough for NumPy to spend its time outside the GIL.
    _chunk_characters = 1_000_000

    @abstractmethod
    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        """Return the counts of `texts`, which are ordered as by `Corpus.get_chunk_texts`."""

    def count_corpus(self, corpus: Corpus, threads: int | None = None) -> CountArray:
        def count_rows(rows: IntArray) -> CountArray:
            texts = self._preprocess_texts(corpus.get_chunk_texts(rows))
            return self._count_chunk(texts, len(rows))

        chunks = corpus.split_chunks(self._chunk_characters)
        worker_count = min(len(chunks), _MAX_THREADS)
        if worker_count > 1 or threads is not None:  # the default thread count reads cgroup files
            worker_count = min(worker_count, resolve_threads(threads))
        if worker_count == 1:
            chunk_counts = list(map(count_rows, chunks))
        else:
            with ThreadPoolExecutor(worker_count) as pool:
                chunk_counts = list(pool.map(count_rows, chunks))
        return np.concatenate(chunk_counts)[np.concatenate(chunks).argsort(kind="stable")]


def select_references(values: CountArray, reference_indices: IntArray) -> CountArray:
    """Select one reference for each sentence: [references, sentences, ...] to [sentences, ...]."""
    return np.asarray(values[reference_indices, np.arange(len(reference_indices))])


def divide_or_zero(numerator: CountArray, denominator: CountArray) -> FloatArray:
    """Divide elementwise, with 0 where `denominator` is 0."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), 0.0)


def compute_f_score(precision: FloatArray, recall: FloatArray, beta: float) -> FloatArray:
    return 100 * divide_or_zero((1 + beta**2) * precision * recall, beta**2 * precision + recall)


def to_mean_counts(values: CountArray) -> CountArray:
    """Return the rows `[value, 1]` of a metric that is a mean over sentences."""
    return np.stack([values, np.ones_like(values)], -1)


def _validate_outputs(outputs: Texts, expected_count: int) -> TextArray:
    output_array = _to_text_array(outputs, _INVALID_OUTPUTS)
    if len(output_array) != expected_count:
        raise SeqloomError(
            f"Got {format_count(len(output_array), 'output')}, but references for "
            f"{expected_count:,}."
        )
    if not expected_count:
        raise SeqloomError("There are no outputs to score.")
    return output_array


def _to_list(items: object, error_message: str, *, allow_sets: bool = False) -> list[Any]:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise SeqloomError(error_message)
    if isinstance(items, set | frozenset) and not allow_sets:
        raise SeqloomError(error_message)
    return list(items)


def _to_text_array(items: object, error_message: str) -> TextArray:
    texts = _to_list(items, error_message)
    if not all(issubclass(item_type, str) for item_type in set(map(type, texts))):
        raise SeqloomError(error_message)
    return np.fromiter(texts, object, len(texts))
