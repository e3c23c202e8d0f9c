"""A trained classifier, or an ensemble of them."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import batched, islice
from typing import overload

import numpy as np

from seqloom.data.pairs import Pairs
from seqloom.data.schemas import CLASSIFICATION
from seqloom.errors import SeqloomError, format_list, warn
from seqloom.evaluation.results import (
    Case,
    Evaluation,
    create_evaluation,
    create_row_cases,
    score_cases,
)
from seqloom.metrics import Score
from seqloom.metrics.labels import Accuracy, LabelScore, compute_macro_f1, score_labels
from seqloom.tasks.labelling.backend import Probabilities
from seqloom.tasks.labelling.predictor import LabellingPredictor
from seqloom.tasks.predictor import EvaluateOptions, Inputs, PredictionResult, PredictOptions

# These bound the memory of an evaluation with thousands of labels.
_MAX_CASE_LABELS = 100  # whose probabilities a case keeps
_MAX_BATCH_PROBABILITIES = 2_000_000


@dataclass(frozen=True)
class Classification:
    text: str  # the most probable label; empty for a blank input
    probabilities: dict[str, float]  # by label, in descending order


class Classifier(LabellingPredictor):
    """Assigns one label to a text. `seqloom.train` and `seqloom.load` return it."""

    schema = CLASSIFICATION
    option_names = LabellingPredictor.option_names | {"nbest"}

    @overload
    def predict(self, inputs: str) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, inputs: Inputs) -> list[str]: ...

    def predict(self, inputs: str | Inputs) -> str | list[str]:
        """Return the most probable label for `inputs`, which is a text or a list of texts."""
        if isinstance(inputs, str):
            return self.predict([inputs])[0]
        rows = self._compute_probabilities(inputs)
        return [self.labels[row.argmax()] if len(row) else "" for row in rows]

    def classify(self, inputs: Inputs) -> list[Classification]:
        """Return the probability of every label, for each input."""
        return [self._rank_labels(row.ravel()) for row in self._compute_probabilities(inputs)]

    def predict_batch(self, inputs: list[str], options: PredictOptions) -> list[PredictionResult]:
        if not options.json and options.nbest == 1:  # which needs no ranking of the labels
            return list(map(PredictionResult, inputs, self.predict(inputs), strict=True))
        return [
            PredictionResult(
                text,
                "\t".join(islice(result.probabilities, options.nbest)),
                {"output": result.text, "probabilities": result.probabilities},
            )
            for text, result in zip(inputs, self.classify(inputs), strict=True)
        ]

    def evaluate_examples(self, examples: Pairs, options: EvaluateOptions) -> Evaluation:
        if unknown_labels := sorted({*examples.targets} - {*self.labels}):
            quoted_labels = [repr(label[:30]) for label in unknown_labels]
            message = (
                f"The model's labels are {format_list(self.labels)}, and not "
                f"{format_list(quoted_labels)}"
            )
            if set(self.labels).isdisjoint(examples.targets):
                raise SeqloomError(f"{message}. Check the columns of {examples.origin}.")
            warn(f"{message}; those rows count as wrong.")
        batch_size = _MAX_BATCH_PROBABILITIES // len(self.labels)
        outputs = {
            text: self._rank_labels(row.ravel(), _MAX_CASE_LABELS)
            for texts in batched(examples.sources, batch_size, strict=False)
            for text, row in zip(texts, self._compute_probabilities(texts), strict=True)
        }
        context = self._create_evaluation_context(examples, "labels", Accuracy())
        result = create_evaluation(examples, outputs, _score_cases, context, create_row_cases)
        confusion = Counter((case.references[0], case.output.text) for case in result.cases)
        return replace(result, labels=_score_each_label(result.cases), confusion=confusion)

    def _rank_labels(
        self, probabilities: Probabilities, limit: int | None = None
    ) -> Classification:
        """Rank the `limit` most probable labels. `probabilities` is [labels], or [0] if blank."""
        indices = np.arange(len(probabilities))
        if limit is not None and limit < len(indices):  # so that only the candidates are sorted
            indices = np.flatnonzero(probabilities >= np.partition(probabilities, -limit)[-limit])
        indices = indices[np.argsort(-probabilities[indices], kind="stable")][:limit]
        labels = [self.labels[index] for index in indices.tolist()]
        ranking = dict(zip(labels, probabilities[indices].tolist(), strict=True))
        return Classification(next(iter(ranking), ""), ranking)

    def _compute_probabilities(self, inputs: Inputs) -> list[Probabilities]:
        rows = self.ensemble.compute_probabilities(self._normalize_inputs(inputs))
        weights = np.exp(self.ensemble.offsets)
        if (weights == 1).all():
            return rows
        return [row * weights / (row @ weights)[:, None] for row in rows]


def _score_each_label(cases: list[Case]) -> list[LabelScore]:
    return score_labels(
        [case.output.text for case in cases], [case.references[0] for case in cases]
    )


def _score_cases(cases: list[Case]) -> list[Score]:
    return [score_cases(Accuracy(), cases), compute_macro_f1(_score_each_label(cases))]
