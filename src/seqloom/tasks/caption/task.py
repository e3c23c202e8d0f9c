"""The image captioning task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.sources import Data
from seqloom.errors import SeqloomError
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.caption.spec import CaptionConfig, CaptionSpec
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.tasks.task import Task

if TYPE_CHECKING:
    from seqloom.tasks.caption.predictor import Captioner
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob


class CaptionTask(Task[CaptionSpec]):
    name = "caption"
    config_type = CaptionConfig
    spec_type = CaptionSpec
    file_names = ("target.json", "target.subwords")

    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> Pairs:
        from seqloom.data.captions import TEST_SPLITS, read_captions

        if model:
            return read_captions(data, options, group, model.columns, splits=TEST_SPLITS)
        return read_captions(data, options, group)

    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        from seqloom.tasks.caption.training import create_training_module

        return create_training_module(job)

    def load_predictor(
        self, models: Sequence[LoadedModel[CaptionSpec]], context: PredictorContext
    ) -> Captioner:
        from seqloom.tasks.caption.predictor import Captioner

        return Captioner(models, context)

    def export_onnx(self, directory: ModelDirectory) -> bytes:
        raise SeqloomError("A caption model cannot be exported, as its backbone is not part of it.")
