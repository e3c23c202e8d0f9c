"""Shared code of the tasks' ONNX exports. docs/deployment.md gives the signatures."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqloom.data.batching import PackedSequences
from seqloom.data.text import normalize_text
from seqloom.data.tokenizer import SPECIAL_TOKEN_COUNT, Tokenizer
from seqloom.errors import SeqloomError
from seqloom.nn.decoder import average_probabilities, shift_right
from seqloom.nn.onnx import export_graph

EXAMPLE_TEXTS = ("one two three", "four")  # of different lengths, for tracing

_GRAPH_FORMAT = 1  # independent of the model directory's format
_OUTPUT_NAME = "log_probs"
_DYNAMIC_AXES = {
    "source": ("batch", "source_length"),
    "target": ("batch", "target_length"),
    "frames": ("batch", "frames"),
    "lengths": ("batch",),
    "places": ("batch", "words"),
    "mask": ("batch", "words"),
    "letters": ("distinct_words", "letters"),
    **dict.fromkeys(["ids", "vectors", "shapes"], ("distinct_words",)),
    _OUTPUT_NAME: ("batch", "steps"),
}


def export_ensemble(
    task_name: str,
    networks: nn.ModuleList,
    compute_log_probs: Callable[[Any, dict[str, Tensor]], Tensor],
    example_inputs: dict[str, np.ndarray],
    output_symbols: Sequence[str],
    label_offsets: Tensor | None = None,
) -> bytes:
    """Return a graph that averages the probabilities of `networks`.

    Args:
        compute_log_probs: Maps one network and the graph's inputs to [batch, steps, symbols].
        example_inputs: Inputs to trace with, by their names in the graph.
        output_symbols: The meaning of each index of the output's last axis.
        label_offsets: [symbols], added to the averaged log-probabilities.
    """

    class Graph(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.networks = networks

        def forward(self, *values: Tensor) -> Tensor:
            inputs = dict(zip(example_inputs, values, strict=True))
            log_probs = average_probabilities(
                [compute_log_probs(network, inputs) for network in networks]
            )
            return (
                log_probs if label_offsets is None else (log_probs + label_offsets).log_softmax(2)
            )

    tensors = {name: torch.as_tensor(array) for name, array in example_inputs.items()}
    axes = {name: dict(enumerate(_DYNAMIC_AXES[name])) for name in [*tensors, _OUTPUT_NAME]}
    metadata = {
        "seqloom_format": _GRAPH_FORMAT,
        "task": task_name,
        "outputs": json.dumps(list(output_symbols)),
    }
    return export_graph(Graph().eval(), tensors, [_OUTPUT_NAME], axes, metadata)


def validate_input_lists(inputs: Sequence[Sequence[Any]], list_count: int) -> None:
    """Raise unless `inputs` is `list_count` non-empty lists of equal length."""
    if any(isinstance(items, str) for items in inputs):
        raise SeqloomError("Give a list of inputs, not one string.")
    if len(inputs) != list_count or len(set(map(len, inputs))) != 1 or not len(inputs[0]):
        raise SeqloomError("Give a list of inputs and, for translate, a list of as many outputs.")


def encode_texts(tokenizer: Tokenizer, texts: Sequence[str]) -> np.ndarray:
    """Return padded token ids [texts, length]."""
    ids = PackedSequences.from_lists(tokenizer.encode(tokenizer.split(text)) for text in texts)
    return ids.pad_rows(np.arange(len(texts)))


def encode_decoder_inputs(tokenizer: Tokenizer, texts: Sequence[str]) -> np.ndarray:
    """Return padded token ids [texts, length] that begin with the start token."""
    ids = encode_texts(tokenizer, list(map(normalize_text, texts)))
    return np.asarray(shift_right(torch.as_tensor(ids)))


def list_output_symbols(tokenizer: Tokenizer) -> list[str]:
    return [""] * SPECIAL_TOKEN_COUNT + tokenizer.symbols
