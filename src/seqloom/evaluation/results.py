"""Define evaluation results, and build them from a model's outputs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from seqloom.data.manifests import IMAGES, Modality
from seqloom.data.pairs import Pairs
from seqloom.metrics import Metric, Score
from seqloom.metrics.labels import LabelScore, get_label_sort_key
from seqloom.model_directory import ValidationRecord

_MAX_DENSE_LABELS = 1_000  # with more, JSON lists only the confusion matrix's non-zero entries

METRIC_LABELS = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "exact": "exact match",
    "symbol_error_rate": "symbol error rate",
    "wer": "WER",
    "cer": "CER",
    "word_accuracy": "100 - WER",
    "character_accuracy": "100 - CER",
    "hit_rate": "hit rate",
    **{f"bleu-{order}": f"BLEU-{order}" for order in range(1, 5)},
    "rouge-l": "ROUGE-L",
    "cider-d": "CIDEr-D",
    "distinct": "distinct captions",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "span_f1": "span F1",
    "precision": "precision",
    "recall": "recall",
    "token_accuracy": "token accuracy",
    "perplexity": "perplexity",
    "word_perplexity": "perplexity a word",
    "bits_per_character": "bits a character",
}


class Output(Protocol):
    """An output is any task's result for one input, with the text that is scored."""

    @property
    def text(self) -> str: ...


@dataclass(frozen=True)
class Case[OutputType: Output = Any]:
    """A case holds an input, its line number, its output and all of its references."""

    line: int
    input: str
    output: OutputType
    references: list[str]

    @property
    def is_correct(self) -> bool:
        return self.output.text in self.references


def score_cases(metric: Metric, cases: Sequence[Case]) -> Score:
    outputs, references = [case.output.text for case in cases], [case.references for case in cases]
    return metric.score(outputs, references_per_output=references)


@dataclass(frozen=True)
class EvaluationContext:
    """This class holds the metadata of the evaluated model and data, for reports.

    Attributes:
        units: The units in which outputs are compared: characters, symbols, words, labels or tags.
        metric: The primary metric. None for a language model, which has no references.
        history: The validations of the model's training run, if they were stored.
        modality: The file type of the inputs. None for text.
    """

    model_name: str
    data_name: str
    units: str
    metric: Metric | None
    history: list[ValidationRecord]
    modality: Modality | None = None

    @property
    def has_image_inputs(self) -> bool:
        return self.modality is IMAGES


@dataclass(frozen=True)
class Evaluation[OutputType: Output = Any]:
    """An evaluation holds scores by metric name, as in `evaluation["bleu"]`, and the scored cases.

    Attributes:
        groups: The evaluation of each value of the `by` column.
        labels: The per-label scores of a classifier or a tagger.
        confusion: The prediction counts by (reference label, output label).
    """

    scores: list[Score]
    cases: list[Case[OutputType]] = field(repr=False)
    context: EvaluationContext = field(repr=False, compare=False)
    groups: dict[str, Evaluation[OutputType]] = field(default_factory=dict)
    labels: list[LabelScore] = field(default_factory=list)
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def inputs(self) -> int:
        return len(self.cases)

    @property
    def confusion_labels(self) -> list[str]:
        """The labels of the confusion matrix's rows (references) and columns (outputs)."""
        return sorted({label for pair in self.confusion for label in pair}, key=get_label_sort_key)

    def __getitem__(self, metric: str) -> float:
        return {score.metric: score.score for score in self.scores}[metric]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `evaluate --json` prints."""
        record = self._serialize_scores()
        record["signatures"] = {score.metric: score.signature for score in self.scores}
        if self.confusion:
            record["labels"] = list(map(_serialize_label_score, self.labels))
            record["confusion_matrix"] = self._serialize_confusion()
        return record

    def compute_confusion_matrix(self) -> list[list[int]]:
        """Return the dense counts [references, outputs], in the order of `confusion_labels`."""
        labels = self.confusion_labels
        return [[self.confusion.get((row, column), 0) for column in labels] for row in labels]

    def _serialize_confusion(self) -> dict[str, Any]:
        labels = self.confusion_labels
        if len(labels) <= _MAX_DENSE_LABELS:
            return {"labels": labels, "counts": self.compute_confusion_matrix()}
        indices = {label: index for index, label in enumerate(labels)}
        entries = sorted(
            [indices[reference], indices[output], count]
            for (reference, output), count in self.confusion.items()
        )
        return {"labels": labels, "entries": entries}

    def _serialize_scores(self) -> dict[str, Any]:
        record: dict[str, Any] = {"inputs": self.inputs}
        record |= {score.metric: score.score for score in self.scores}
        if self.groups:
            record["groups"] = {
                name: group._serialize_scores() for name, group in self.groups.items()
            }
        return record


def create_input_cases[OutputType: Output](
    pairs: Pairs, outputs: Mapping[str, OutputType]
) -> list[Case[OutputType]]:
    """Return a case for each distinct input in `pairs`, with all its targets as references."""
    first_lines = dict(zip(reversed(pairs.sources), reversed(pairs.lines), strict=True))
    return [
        Case(first_lines[source], source, outputs[source], references)
        for source, references in pairs.group_references().items()
    ]


def create_row_cases[OutputType: Output](
    pairs: Pairs, outputs: Mapping[str, OutputType]
) -> list[Case[OutputType]]:
    """Return a case for each row, so that two labels for one input cannot both be correct."""
    rows = zip(pairs.lines, pairs.sources, pairs.targets, strict=True)
    return [Case(line, source, outputs[source], [target]) for line, source, target in rows]


def create_evaluation[OutputType: Output](
    pairs: Pairs,
    outputs: Mapping[str, OutputType],
    compute_scores: Callable[[list[Case[OutputType]]], list[Score]],
    context: EvaluationContext,
    create_cases: Callable[
        [Pairs, Mapping[str, OutputType]], list[Case[OutputType]]
    ] = create_input_cases,
) -> Evaluation[OutputType]:
    """Score all of `pairs`, and each of their groups. `outputs` is keyed by input."""

    def evaluate_subset(
        subset: Pairs, groups: dict[str, Evaluation[OutputType]]
    ) -> Evaluation[OutputType]:
        cases = create_cases(subset, outputs)
        return Evaluation(compute_scores(cases), cases, context, groups)

    groups = {name: evaluate_subset(subset, {}) for name, subset in pairs.split_by_group().items()}
    return evaluate_subset(pairs, groups)


def _serialize_label_score(score: LabelScore) -> dict[str, Any]:
    return {
        "label": score.label,
        "precision": score.precision,
        "recall": score.recall,
        "f1": score.f1,
        "support": score.support,
    }
