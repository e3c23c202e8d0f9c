"""The classification task."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs, read_pairs
from seqloom.data.schemas import CLASSIFICATION
from seqloom.data.sources import Data
from seqloom.errors import SeqloomError
from seqloom.tasks.labelling.spec import ClassificationConfig, LabellingSpec
from seqloom.tasks.labelling.task import LabellingTask
from seqloom.tasks.spec import LoadedModel, ModelSpec

if TYPE_CHECKING:
    from seqloom.tasks.classify.predictor import Classifier
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob


_MIN_ROWS_FOR_COLUMN_CHECK = 10


class ClassificationTask(LabellingTask):
    name = "classify"
    config_type = ClassificationConfig

    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> Pairs:
        if isinstance(model, LabellingSpec):
            return _read_evaluation_pairs(data, options, group, model)
        pairs = read_pairs(data, options, group, schema=CLASSIFICATION)
        _reject_texts_as_labels(pairs, options)
        return pairs

    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        from seqloom.tasks.classify.training import create_training_module

        return create_training_module(job)

    def load_predictor(
        self, models: Sequence[LoadedModel[LabellingSpec]], context: PredictorContext
    ) -> Classifier:
        from seqloom.tasks.classify.predictor import Classifier

        return Classifier(models, context)


def _read_evaluation_pairs(
    data: Data, options: TableOptions, group: str | None, model: LabellingSpec
) -> Pairs:
    """Read the pairs in `data`.

    Without --columns, use `model.columns` if most of the resulting labels are in `model.labels`.
    """
    if model.columns and not options.columns:
        data = list(data) if isinstance(data, Iterator) else data  # it may be read twice
        with contextlib.suppress(SeqloomError):
            pairs = read_pairs(
                data, replace(options, columns=model.columns), group, schema=CLASSIFICATION
            )
            if fmean(map(set(model.labels).__contains__, pairs.targets)) > 0.5:
                return pairs
    return read_pairs(data, options, group, schema=CLASSIFICATION)


def _reject_texts_as_labels(pairs: Pairs, options: TableOptions) -> None:
    if len(pairs) < _MIN_ROWS_FOR_COLUMN_CHECK:
        return
    counts = Counter(pairs.targets)
    singleton_count = sum(count == 1 for count in counts.values())
    is_swapped = len(counts) > len(pairs) / 2 and len(counts) > len(set(pairs.sources))
    if is_swapped or (singleton_count > len(pairs) / 2 and options.columns is None):
        raise SeqloomError(
            f"{pairs.origin} has {len(counts):,} distinct labels in {len(pairs):,} rows, so they "
            "look like the texts. Name the text's column and then the label's, as in --columns 2,1."
        )
