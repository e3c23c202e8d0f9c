"""The speech recognition task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.sources import Data
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import LoadedModel, ModelSpec
from seqloom.tasks.speech.spec import SpeechConfig, SpeechSpec
from seqloom.tasks.task import Task

if TYPE_CHECKING:
    from seqloom.tasks.predictor import PredictorContext
    from seqloom.tasks.speech.predictor import Recognizer
    from seqloom.tasks.training.job import TaskTrainingModule, TrainingJob


class SpeechTask(Task[SpeechSpec]):
    name = "speech"
    config_type = SpeechConfig
    spec_type = SpeechSpec
    file_names = ("target.json", "target.subwords")
    supports_ensembles = False

    def read_examples(
        self, data: Data, options: TableOptions, group: str | None, model: ModelSpec[Any] | None
    ) -> Pairs:
        from seqloom.data.speech import read_speech

        return read_speech(data, options, group, model.columns if model else None)

    def create_training_module(self, job: TrainingJob) -> TaskTrainingModule:
        from seqloom.tasks.speech.training import create_training_module

        return create_training_module(job)

    def load_predictor(
        self, models: Sequence[LoadedModel[SpeechSpec]], context: PredictorContext
    ) -> Recognizer:
        from seqloom.tasks.speech.predictor import Recognizer

        return Recognizer.from_model(models[0], context)

    def export_onnx(self, directory: ModelDirectory) -> bytes:
        from seqloom.tasks import onnx

        model = self.load_model(directory)
        recordings = [(np.zeros(sample_count), model.spec.rate) for sample_count in (4_000, 3_000)]
        return onnx.export_ensemble(
            self.name,
            model.networks,
            lambda network, inputs: network(inputs["frames"], inputs["lengths"]).log_probs,
            self.create_onnx_inputs(model.spec, recordings),
            onnx.list_output_symbols(model.spec.target),
        )

    def create_onnx_inputs(self, spec: SpeechSpec, *inputs: Sequence[Any]) -> dict[str, np.ndarray]:
        import torch

        from seqloom.audio.recording import open_recordings
        from seqloom.data.mel import compute_recording_spectrogram
        from seqloom.tasks import onnx
        from seqloom.tasks.speech.backend import pad_spectrograms

        onnx.validate_input_lists(inputs, 1)
        recordings = open_recordings(inputs[0])
        spectrograms = [
            compute_recording_spectrogram(clip.read_samples(spec.rate), spec.rate)
            for clip in recordings
        ]
        frames, lengths = pad_spectrograms(spectrograms, torch.device("cpu"))
        return {"frames": frames.numpy(), "lengths": lengths.numpy()}
