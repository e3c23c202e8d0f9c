"""Loads a Hugging Face model as the predictor of the task that matches its architecture."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from seqloom.backends.huggingface import HubModel
from seqloom.config import TaskConfig
from seqloom.errors import UnsupportedOptionError
from seqloom.model_directory import ModelDirectory
from seqloom.nn.int8 import quantize_network
from seqloom.tasks.predictor import PredictorContext
from seqloom.tasks.registry import TASKS
from seqloom.tasks.spec import ModelSpec
from seqloom.tasks.speech.hub import HubSpeechBackend
from seqloom.tasks.speech.predictor import Recognizer
from seqloom.tasks.speech.spec import SpeechConfig
from seqloom.tasks.translate.hub import HubTranslationBackend
from seqloom.tasks.translate.predictor import Translator


@dataclass(frozen=True)
class _HubSpec[ConfigType: TaskConfig](ModelSpec[ConfigType]):
    """Holds only search settings, because the hub's libraries read and build the model."""

    @classmethod
    def from_directory(
        cls, directory: ModelDirectory, config: ConfigType, metadata: Mapping[str, Any]
    ) -> NoReturn:
        raise TypeError("A Hugging Face model has no model directory.")

    def build_networks(self) -> NoReturn:
        raise TypeError("A Hugging Face model is built by transformers.")

    def get_metadata(self) -> dict[str, Any]:
        return {}


def load_hub_predictor(
    name: str, *, prefix: str | None, device: torch.device, threads: int, int8: bool
) -> Translator | Recognizer:
    """Load the predictor for the model `name`, which has the prefix "hf:"."""
    model = HubModel(name.removeprefix("hf:"))
    task = TASKS["speech" if model.is_ctc_model else "translate"]
    context = PredictorContext(task.name, name, None, task.read_examples, device, threads)
    predictor: Translator | Recognizer
    if not model.is_ctc_model:
        translation_backend = HubTranslationBackend(model, prefix or "", device)
        network = translation_backend.network
        predictor = Translator(
            _HubSpec(translation_backend.config, None), context, translation_backend
        )
    elif prefix is None:
        speech_backend = HubSpeechBackend(model, device)
        network = speech_backend.network
        predictor = Recognizer(_HubSpec(SpeechConfig(), None), context, speech_backend)
    else:
        raise UnsupportedOptionError(["prefix"], "speech models")
    if int8:
        quantize_network(network, device)
    return predictor
