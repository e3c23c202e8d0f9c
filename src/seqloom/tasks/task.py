"""The interface through which `train`, `load` and `export` call a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from seqloom.config import TaskConfig
from seqloom.data.options import TableOptions
from seqloom.data.sources import Data
from seqloom.errors import SeqloomError
from seqloom.model_directory import CONFIG, ModelDirectory
from seqloom.tasks.spec import LoadedModel, ModelSpec

if TYPE_CHECKING:
    from seqloom.tasks.predictor import Predictor, PredictorContext
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob


class Task[SpecType: ModelSpec[Any]](ABC):
    """Defines the settings, data reader, training module and predictor of one task.

    Methods import their implementations when they are called, so that listing the tasks does not
    import torch, and opening a model does not import the trainer.

    Attributes:
        name: The task's name in commands and in config.json.
        config_type: The class of the task's settings.
        spec_type: The task's `ModelSpec` subclass.
        file_names: The task-specific files that a model directory may contain.
        auxiliary_inputs: The keywords of `train` that name its inputs other than `data`.
        requires_data: Whether `data` must be non-empty.
        supports_ensembles: Whether several models can be loaded as one.
        supports_int8: Whether `load` can quantise its networks.
    """

    name: ClassVar[str]
    config_type: ClassVar[type[TaskConfig]]
    spec_type: type[SpecType]
    file_names: ClassVar[tuple[str, ...]]
    auxiliary_inputs: ClassVar[tuple[str, ...]] = ()
    requires_data: ClassVar[bool] = True
    supports_ensembles: ClassVar[bool] = True
    supports_int8: ClassVar[bool] = True

    @abstractmethod
    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> Any:
        """Read `data` for training or, if `model` is given, for evaluating that model."""

    @abstractmethod
    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        """Read the job's data, and choose the settings that are not overridden."""

    @abstractmethod
    def load_predictor(
        self, models: Sequence[LoadedModel[SpecType]], context: PredictorContext
    ) -> Predictor[Any, Any]:
        """Return the predictor for one model or for an ensemble."""

    def export_onnx(self, directory: ModelDirectory) -> bytes:
        """Return the model in `directory` as one ONNX graph."""
        raise SeqloomError(f"Export is not supported by {self.name} models.")

    def create_onnx_inputs(self, spec: SpecType, *inputs: Sequence[Any]) -> dict[str, np.ndarray]:
        """Convert `inputs` to the input arrays of the exported graph."""
        raise SeqloomError(f"onnx_inputs is not supported by {self.name} models.")

    def read_spec(self, directory: ModelDirectory) -> SpecType:
        metadata = directory.read_config(self.name)
        with directory.report_damage(CONFIG):
            config = self.config_type.from_dict(metadata["settings"])
            return self.spec_type.from_directory(directory, config, metadata)

    def load_model(self, directory: ModelDirectory) -> LoadedModel[SpecType]:
        from seqloom.backends.torch import load_networks

        spec, weights = self.read_spec(directory), directory.read_weights()
        with directory.report_damage(CONFIG):
            return LoadedModel(spec, load_networks(spec.build_networks, weights))
