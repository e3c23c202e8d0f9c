"""The tagging task."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.sources import Data
from seqloom.errors import SeqloomError
from seqloom.tasks.labelling.spec import LabellingSpec, TaggingConfig
from seqloom.tasks.labelling.task import LabellingTask
from seqloom.tasks.spec import LoadedModel, ModelSpec

if TYPE_CHECKING:
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.tag.predictor import Tagger
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob


class TaggingTask(LabellingTask):
    name = "tag"
    config_type = TaggingConfig

    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> Pairs:
        """Read tagged sentences. For evaluation, try the training data's columns first."""
        from seqloom.data.tagged import read_tagged

        if model and model.columns and not options.columns:
            with contextlib.suppress(SeqloomError):
                return read_tagged(data, replace(options, columns=model.columns), group)
        return read_tagged(data, options, group)

    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        from seqloom.tasks.tag.training import create_training_module

        return create_training_module(job)

    def load_predictor(
        self, models: Sequence[LoadedModel[LabellingSpec]], context: PredictorContext
    ) -> Tagger:
        from seqloom.tasks.tag.predictor import Tagger

        return Tagger(models, context)
