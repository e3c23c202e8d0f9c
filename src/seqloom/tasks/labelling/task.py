"""The base class of the classification and tagging tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqloom.data.text import normalize_text
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.labelling.spec import FILE_NAMES, LabellingSpec
from seqloom.tasks.task import Task

# The graph's inputs, in the order of the fields of `WordBatch`.
_INPUT_NAMES = ("places", "mask", "ids", "vectors", "letters", "shapes")
_SPELLING_INPUT_NAMES = ("letters", "shapes")


class LabellingTask(Task[LabellingSpec]):
    spec_type = LabellingSpec
    file_names = FILE_NAMES
    auxiliary_inputs = ("vectors",)

    def export_onnx(self, directory: ModelDirectory) -> bytes:
        import torch

        from seqloom.nn.labelling import WordBatch
        from seqloom.tasks import onnx

        model = self.load_model(directory)
        return onnx.export_ensemble(
            self.name,
            model.networks,
            lambda network, inputs: network(
                WordBatch._make(map(inputs.get, _INPUT_NAMES))
            ).log_softmax(2),
            self.create_onnx_inputs(model.spec, onnx.EXAMPLE_TEXTS),
            model.spec.labels,
            torch.stack([network.get_buffer("offsets") for network in model.networks]).mean(0),
        )

    def create_onnx_inputs(
        self, spec: LabellingSpec, *inputs: Sequence[Any]
    ) -> dict[str, np.ndarray]:
        import torch

        from seqloom.tasks import onnx
        from seqloom.tasks.labelling.sentences import Sentences, WordFeatures

        onnx.validate_input_lists(inputs, 1)
        texts = list(map(normalize_text, inputs[0]))
        sentences = Sentences.from_texts(texts, per_word=spec.per_word, by_letter=spec.by_letter)
        words = WordFeatures(sentences, spec).create_batch(
            np.arange(len(texts)), torch.device("cpu")
        )
        unused_names = () if spec.config.spelling_width else _SPELLING_INPUT_NAMES
        return {
            name: tensor.numpy()
            for name, tensor in zip(_INPUT_NAMES, words, strict=True)
            if tensor is not None and name not in unused_names
        }
