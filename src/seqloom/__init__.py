"""From a two-column file to a working sequence model, on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqloom.errors import SeqloomError, SeqloomWarning

if TYPE_CHECKING:
    from seqloom.api import export, load, onnx_inputs, train
    from seqloom.detect import Detector
    from seqloom.evaluation.diagnosis import Diagnosis
    from seqloom.evaluation.results import Evaluation
    from seqloom.inference.generator import Prediction
    from seqloom.metrics.functions import (
        bleu,
        cer,
        chrf,
        cider_d,
        compare,
        exact_match,
        rouge_l,
        sentence_bleu,
        wer,
    )
    from seqloom.report.evaluation import write_report
    from seqloom.tasks.caption.predictor import Captioner
    from seqloom.tasks.classify.predictor import Classifier
    from seqloom.tasks.lm.predictor import LanguageModel
    from seqloom.tasks.speech.predictor import Recognizer
    from seqloom.tasks.tag.predictor import Tagger
    from seqloom.tasks.translate.predictor import Translator
    from seqloom.tasks.trigger.predictor import TriggerModel
    from seqloom.tasks.vectors import train_vectors
    from seqloom.vectors import Vectors

__version__ = "0.1.0"
__all__ = [
    "Captioner",
    "Classifier",
    "Detector",
    "Diagnosis",
    "Evaluation",
    "LanguageModel",
    "Prediction",
    "Recognizer",
    "SeqloomError",
    "SeqloomWarning",
    "Tagger",
    "Translator",
    "TriggerModel",
    "Vectors",
    "bleu",
    "cer",
    "chrf",
    "cider_d",
    "compare",
    "exact_match",
    "export",
    "load",
    "onnx_inputs",
    "rouge_l",
    "sentence_bleu",
    "train",
    "train_vectors",
    "wer",
    "write_report",
]

# The module of each name. Many need torch, so each is imported on first use.
_MODULE_BY_NAME = {
    "load": "api",
    "export": "api",
    "onnx_inputs": "api",
    "Captioner": "tasks.caption.predictor",
    "Detector": "detect",
    "TriggerModel": "tasks.trigger.predictor",
    "write_report": "report.evaluation",
    "Diagnosis": "evaluation.diagnosis",
    "Classifier": "tasks.classify.predictor",
    "LanguageModel": "tasks.lm.predictor",
    "Recognizer": "tasks.speech.predictor",
    "Tagger": "tasks.tag.predictor",
    "train": "api",
    "train_vectors": "tasks.vectors",
    "Evaluation": "evaluation.results",
    "Prediction": "inference.generator",
    "Translator": "tasks.translate.predictor",
    "Vectors": "vectors",
    "bleu": "metrics.functions",
    "cer": "metrics.functions",
    "chrf": "metrics.functions",
    "cider_d": "metrics.functions",
    "compare": "metrics.functions",
    "exact_match": "metrics.functions",
    "rouge_l": "metrics.functions",
    "sentence_bleu": "metrics.functions",
    "wer": "metrics.functions",
}


if not TYPE_CHECKING:  # so that a type checker rejects a name that does not exist

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'seqloom' has no attribute {name!r}")
        return getattr(import_module(f"seqloom.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
