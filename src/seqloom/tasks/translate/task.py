"""The translation task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs, read_pairs
from seqloom.data.sources import Data
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_LINE_CHARACTERS
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.tasks.task import Task
from seqloom.tasks.translate.spec import TranslationConfig, TranslationSpec

if TYPE_CHECKING:
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob
    from seqloom.tasks.translate.predictor import Translator


class TranslationTask(Task[TranslationSpec]):
    name = "translate"
    config_type = TranslationConfig
    spec_type = TranslationSpec
    file_names = ("source.json", "source.subwords", "target.json", "target.subwords")
    auxiliary_inputs = ("vectors",)

    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> Pairs:
        return read_pairs(data, options, group, model.columns if model else None)

    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        from seqloom.tasks.translate.training import create_training_module

        return create_training_module(job)

    def load_predictor(
        self, models: Sequence[LoadedModel[TranslationSpec]], context: PredictorContext
    ) -> Translator:
        from seqloom.tasks.translate.predictor import Translator

        return Translator.from_models(models, context)

    def export_onnx(self, directory: ModelDirectory) -> bytes:
        from seqloom.tasks import onnx

        model = self.load_model(directory)
        if model.spec.config.attention == "additive":
            raise SeqloomError(
                "Additive attention runs a step at a time, which this graph cannot. Train with the "
                "default attention to export."
            )
        sources = [(text,) * len(model.spec.source.units) for text in onnx.EXAMPLE_TEXTS]
        return onnx.export_ensemble(
            self.name,
            model.networks,
            lambda network, inputs: network.decoder.compute_log_probs(
                network.encode(inputs["source"]), inputs["target"]
            ),
            self.create_onnx_inputs(model.spec, sources, onnx.EXAMPLE_TEXTS),
            onnx.list_output_symbols(model.spec.target),
        )

    def create_onnx_inputs(
        self, spec: TranslationSpec, *inputs: Sequence[Any]
    ) -> dict[str, np.ndarray]:
        from seqloom.tasks import onnx
        from seqloom.tasks.predictor import normalize_inputs

        onnx.validate_input_lists(inputs, 2)
        sources = normalize_inputs(
            inputs[0], len(spec.source.units), spec.columns, MAX_LINE_CHARACTERS
        )
        return {
            "source": onnx.encode_texts(spec.source, sources),
            "target": onnx.encode_decoder_inputs(spec.target, inputs[1]),
        }
