"""The wake word task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from seqloom.data.options import TableOptions
from seqloom.data.sources import Data
from seqloom.model_directory import DETECTOR_GRAPH, ModelDirectory
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.tasks.task import Task
from seqloom.tasks.trigger.spec import TriggerConfig, TriggerSpec

if TYPE_CHECKING:
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob
    from seqloom.tasks.trigger.predictor import TriggerModel


class TriggerTask(Task[TriggerSpec]):
    name = "trigger"
    config_type = TriggerConfig
    spec_type = TriggerSpec
    file_names = (DETECTOR_GRAPH,)
    auxiliary_inputs = ("negatives", "noise", "phrase", "voices", "language")
    requires_data = False  # recordings can be synthesised from a phrase
    supports_ensembles = False
    supports_int8 = False

    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> list[str]:
        """Return the paths of the wake word recordings in `data`."""
        from seqloom.tasks.trigger.inputs import list_recording_paths

        return list_recording_paths(data, options)

    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        from seqloom.tasks.trigger.training import create_training_module

        return create_training_module(job)

    def load_predictor(
        self, models: Sequence[LoadedModel[TriggerSpec]], context: PredictorContext
    ) -> TriggerModel:
        from seqloom.tasks.trigger.predictor import TriggerModel

        return TriggerModel(models[0].spec, context)

    def export_onnx(self, directory: ModelDirectory) -> bytes:
        self.load_model(directory)  # verifies the other files
        return directory.read_file(DETECTOR_GRAPH)
