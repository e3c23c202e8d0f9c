"""The language modelling task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs, read_texts
from seqloom.data.sources import Data
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.lm.spec import LanguageModelConfig, LanguageModelSpec
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.tasks.task import Task

if TYPE_CHECKING:
    from seqloom.tasks.lm.predictor import LanguageModel
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob


class LanguageModelTask(Task[LanguageModelSpec]):
    name = "lm"
    config_type = LanguageModelConfig
    spec_type = LanguageModelSpec
    file_names = ("target.json", "target.subwords")
    auxiliary_inputs = ("vectors",)

    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> Pairs:
        return read_texts(data, options, group, model.columns if model else None)

    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        from seqloom.tasks.lm.training import create_training_module

        return create_training_module(job)

    def load_predictor(
        self, models: Sequence[LoadedModel[LanguageModelSpec]], context: PredictorContext
    ) -> LanguageModel:
        from seqloom.tasks.lm.predictor import LanguageModel

        return LanguageModel(models, context)

    def export_onnx(self, directory: ModelDirectory) -> bytes:
        from seqloom.nn.decoder import EncoderOutput
        from seqloom.tasks import onnx

        def compute_log_probs(network: Any, inputs: dict[str, Any]) -> Any:
            target = inputs["target"]
            return network.compute_log_probs(
                EncoderOutput.create_empty(target.shape[0], target.device), target
            )

        model = self.load_model(directory)
        inputs = self.create_onnx_inputs(model.spec, onnx.EXAMPLE_TEXTS)
        symbols = onnx.list_output_symbols(model.spec.target)
        return onnx.export_ensemble(self.name, model.networks, compute_log_probs, inputs, symbols)

    def create_onnx_inputs(
        self, spec: LanguageModelSpec, *inputs: Sequence[Any]
    ) -> dict[str, np.ndarray]:
        from seqloom.tasks import onnx

        onnx.validate_input_lists(inputs, 1)
        return {"target": onnx.encode_decoder_inputs(spec.target, inputs[0])}
