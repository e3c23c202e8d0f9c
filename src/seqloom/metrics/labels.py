"""Score class labels and tags. The tags of a sentence form one space-separated string."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from seqloom.data.spans import TokenSpan, find_spans
from seqloom.metrics.base import CountArray, FloatArray, Score, SentenceMetric, divide_or_zero
from seqloom.metrics.matching import ExactMatch


@dataclass(frozen=True)
class LabelScore:
    """Hold the scores of one label, in percent. A score with a zero denominator is 0."""

    label: str
    precision: float
    recall: float
    f1: float
    support: int  # the label's count in the references

    @classmethod
    def from_counts(
        cls, label: str, match_count: int, output_count: int, reference_count: int
    ) -> LabelScore:
        return cls(
            label,
            precision=100 * match_count / max(1, output_count),
            recall=100 * match_count / max(1, reference_count),
            f1=200 * match_count / max(1, output_count + reference_count),
            support=reference_count,
        )


class Accuracy(ExactMatch):
    """Compute the percentage of correct class labels."""

    name = "accuracy"


class TagAccuracy(SentenceMetric):
    """Compute the percentage of tags that equal those of the first reference.

    A row of counts holds the correct tags and all tags.
    """

    name = "token_accuracy"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return divide_or_zero(100 * totals[..., 0], totals[..., 1])

    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        tags = [text.split() for text in texts]
        return np.array(
            [
                [sum(map(str.__eq__, output, reference, strict=True)), len(reference)]
                for output, reference in _zip_first_references(tags, sentence_count)
            ]
        )


class SpanF1(SentenceMetric):
    """Compute the F1 of spans whose type and boundaries match the first reference.

    A row of counts holds the matching spans, the output spans and the reference spans.
    """

    name = "span_f1"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return divide_or_zero(200 * totals[..., 0], totals[..., 1] + totals[..., 2])

    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        spans = list(map(_parse_spans, texts))
        return np.array(
            [
                [len(output & reference), len(output), len(reference)]
                for output, reference in _zip_first_references(spans, sentence_count)
            ]
        )

    def _format_note(self, totals: CountArray) -> str:
        return f"of {totals[2]:,} spans"

    def _compute_details(self, totals: CountArray) -> dict[str, float]:
        micro_average = LabelScore.from_counts("", *totals.tolist())
        return {"precision": micro_average.precision, "recall": micro_average.recall}


def score_labels(outputs: Sequence[str], references: Sequence[str]) -> list[LabelScore]:
    """Return the scores of each label that occurs in `outputs` or `references`."""
    pairs = zip(outputs, references, strict=True)
    matches = (output for output, reference in pairs if output == reference)
    return _score_by_label(matches, outputs, references)


def score_span_types(outputs: Sequence[str], references: Sequence[str]) -> list[LabelScore]:
    """Return the scores of each span type that occurs in `outputs` or `references`."""
    output_spans = list(map(_parse_spans, outputs))
    reference_spans = list(map(_parse_spans, references))
    matched_spans = list(map(set.intersection, output_spans, reference_spans, strict=True))
    return _score_by_label(*map(_list_span_types, (matched_spans, output_spans, reference_spans)))


def compute_macro_f1(label_scores: Sequence[LabelScore]) -> Score:
    """Return the unweighted mean F1 of `label_scores`."""
    mean_f1 = fmean(label_score.f1 for label_score in label_scores)
    return Score("macro_f1", mean_f1, f"labels:{len(label_scores)}")


def get_label_sort_key(label: str) -> tuple[int, str]:
    """Return a sort key that orders integer labels by value, ahead of all other labels."""
    return (len(label.lstrip("0")) if label.isdecimal() else 1_000, label)


def _score_by_label(
    matches: Iterable[str], outputs: Iterable[str], references: Iterable[str]
) -> list[LabelScore]:
    match_counts, output_counts, reference_counts = map(Counter, (matches, outputs, references))
    return [
        LabelScore.from_counts(
            label, match_counts[label], output_counts[label], reference_counts[label]
        )
        for label in sorted(output_counts.keys() | reference_counts.keys(), key=get_label_sort_key)
    ]


def _zip_first_references[Row](rows: list[Row], sentence_count: int) -> Iterator[tuple[Row, Row]]:
    return zip(rows[:sentence_count], rows[sentence_count:], strict=False)


def _parse_spans(tags: str) -> set[TokenSpan]:
    return set(find_spans(tags.split()))


def _list_span_types(sentences: Iterable[set[TokenSpan]]) -> list[str]:
    return [span.kind for spans in sentences for span in spans]
