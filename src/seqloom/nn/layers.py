"""Layers that the networks share: dropout, embeddings, attention and recurrent cells."""

import math
import random
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqloom.data.tokenizer import UNKNOWN

type Tensors = tuple[Tensor, ...]

GATE_COUNTS = {"gru": 3, "lstm": 4}

_NOISE_SIZE = 1 << 20


# The weight keys of these attributes in model directories and checkpoints, which must not change.
_STORED_NAMES = {
    "forward_rnn": "rightward",
    "backward_rnn": "leftward",
    "input_projection": "from_input",
    "context_projection": "from_context",
    "hidden_projection": "from_hidden",
    "self_attention": "own",
    "cross_attention": "source",
    "output_projection": "merge",
    "first_convolution": "first",
    "second_convolution": "second",
    "std": "spread",
    "global_projection": "whole",
    "cell_projection": "part",
    "cell_positions": "places",
    "learned_embedding": "learnt",
}
_ATTRIBUTE_NAMES = {stored_name: name for name, stored_name in _STORED_NAMES.items()}


class StoredNamesModule(nn.Module):
    """Saves and loads its direct attributes under their keys in `_STORED_NAMES`."""

    def __init__(self) -> None:
        super().__init__()
        module: Any = self  # torch does not annotate these methods
        module.register_state_dict_post_hook(partial(_rename_keys, _STORED_NAMES))
        module.register_load_state_dict_pre_hook(partial(_rename_keys, _ATTRIBUTE_NAMES))


def _rename_keys(
    new_names: dict[str, str], module: nn.Module, state: dict[str, Any], prefix: str, *_: object
) -> None:
    """Rename the component after `prefix` in the keys of `state`, keeping their relative order."""
    for key in [key for key in state if key.startswith(prefix)]:
        name, dot, suffix = key.removeprefix(prefix).partition(".")
        state[prefix + new_names.get(name, name) + dot + suffix] = state.pop(key)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.rng = random.Random(0)


_thread_state = _ThreadState()


def seed_dropout(seed: str, device: torch.device) -> None:
    """Seed the dropout masks of the current thread."""
    _thread_state.rng.seed(seed)
    if device.type != "cpu":
        torch.manual_seed(_thread_state.rng.getrandbits(63))


def create_step_rng() -> np.random.Generator:
    """Return a generator for data augmentation that `seed_dropout` makes reproducible."""
    return np.random.default_rng(_thread_state.rng.getrandbits(63))


@cache
def _create_dropout_noise(rate: float) -> Tensor:
    uniform = torch.rand(2 * _NOISE_SIZE, generator=torch.Generator().manual_seed(0))
    return torch.where(uniform >= rate, 1.0, 0.0) / (1 - rate)


class Dropout(nn.Module):
    """Applies dropout that is fast on a CPU and reproducible across threads.

    Torch draws a CPU mask at about 11 ns per element, from one generator that threads would race
    for. Here a mask is a slice, at a random offset, of noise that is drawn once.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        if not values.is_cpu:
            return nn.functional.dropout(values, self.rate)
        noise, size = _create_dropout_noise(self.rate), values.numel()
        slices = [
            noise.narrow(
                0, _thread_state.rng.randrange(_NOISE_SIZE), min(_NOISE_SIZE, size - start)
            )
            for start in range(0, size, _NOISE_SIZE)
        ]
        mask = slices[0] if len(slices) == 1 else torch.cat(slices)
        return values * mask.view(values.shape)


class Embedding(nn.Module):
    """Maps token ids to vectors that are scaled by `gain`.

    An Adam update is about the size of the learning rate, so `gain` scales the effective rate.
    """

    def __init__(self, vocabulary_size: int, width: int, dropout: float, gain: float = 1.5) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(vocabulary_size, width))
        self.weight.data[UNKNOWN] = 0  # this row is never trained
        self.gain = gain
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        vectors: Tensor = self.dropout(nn.functional.embedding(tokens, self.weight) * self.gain)
        return vectors


def compute_positional_encodings(start: int, length: int, like: Tensor) -> Tensor:
    """Return positional encodings [length, D] (Vaswani et al. 2017) that can be added to `like`."""
    width, device = like.shape[-1], like.device
    rates = torch.exp(torch.arange(0, width, 2, device=device) * (-math.log(10_000) / width))
    angles = torch.arange(start, start + length, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1).to(like.dtype)


def create_padding_bias(mask: Tensor) -> Tensor:
    """Return the bias [N, 1, S] that excludes the padding of `mask` [N, S] from a softmax."""
    return torch.where(mask, 0.0, -torch.inf)[:, None]


class MultiplicativeAttention(nn.Module):
    """Computes weights [N, Q, S] from e = s' W a (Luong et al. 2015), scaled by 1 / sqrt(D)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width, bias=False)

    def forward(self, queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
        scale = self.key.out_features**-0.5
        return torch.baddbmm(bias, queries, keys.transpose(1, 2), alpha=scale).softmax(2)


class AdditiveAttention(nn.Module):
    """Computes weights [N, Q, S] from e = v' tanh(W s + U a) (Bahdanau et al. 2015).

    The caller passes W s and U a. Since tanh(x) = 2 sigmoid(2x) - 1, the weights absorb the factors
    and softmax ignores the constant, a sigmoid gives the same functions at a third of the CPU time.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width, bias=False)
        self.direction = nn.Parameter(torch.randn(width) * width**-0.5)

    def forward(self, queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
        return (_compute_additive_scores(queries, keys, 4 * self.direction) + bias).softmax(2)


class _AdditiveScores(torch.autograd.Function):
    """Recomputes the hidden layer [N, Q, S, D] in the backward pass.

    Saving it for every step would be slower, and take memory in proportion to S * T.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, direction: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, direction)
        return _compute_hidden_layer(queries, keys) @ direction

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, direction = ctx.saved_tensors
        hidden = _compute_hidden_layer(queries, keys)
        direction_gradient = gradient.reshape(1, -1).to(hidden.dtype) @ hidden.flatten(0, 2)
        sigmoid_derivative = hidden.addcmul_(hidden, hidden, value=-1)
        sum_gradient = sigmoid_derivative.mul_(gradient[..., None]).mul_(direction)
        key_gradient = sum_gradient[:, 0] if sum_gradient.shape[1] == 1 else sum_gradient.sum(1)
        return sum_gradient.sum(2), key_gradient, direction_gradient[0]


def _compute_hidden_layer(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries[:, :, None] + keys[:, None]).sigmoid_()


_compute_additive_scores: Callable[[Tensor, Tensor, Tensor], Tensor] = _AdditiveScores.apply


def run_cell(cell: nn.GRU | nn.LSTM, inputs: Tensor, state: Tensors = ()) -> tuple[Tensor, Tensors]:
    """Return a one-layer cell's outputs and final state for `inputs` [rows, T, input width]."""
    row_count, step_count, _ = inputs.shape
    is_lstm = isinstance(cell, nn.LSTM)
    if not state:
        zeros = inputs.new_zeros(row_count, cell.hidden_size)
        state = (zeros, zeros) if is_lstm else (zeros,)
    # Torch has no fused GRU for CPUs, and its fused LSTM repacks the weights at each call.
    if step_count > 1 and (is_lstm or not inputs.is_cpu or torch.onnx.is_in_onnx_export()):
        stacked = tuple(tensor[None] for tensor in state)
        outputs, final_state = cell(inputs, stacked if is_lstm else stacked[0])
        return outputs, tuple(tensor[0] for tensor in (final_state if is_lstm else [final_state]))
    input_weight, hidden_weight, input_bias, hidden_bias = cell.all_weights[0]
    project_hidden = SteppedLinear(hidden_weight, hidden_bias.expand(step_count, row_count, -1))
    hidden_states = []
    for input_projection in nn.functional.linear(inputs.transpose(0, 1), input_weight, input_bias):
        state = advance_cell(input_projection, project_hidden(state[0]), state)
        hidden_states.append(state[0])
    return torch.stack(hidden_states, 1), state


def advance_cell(input_projection: Tensor, hidden_projection: Tensor, state: Tensors) -> Tensors:
    """Return the next `state`: (hidden,) for a GRU, or (hidden, cell) for an LSTM."""
    width = state[0].shape[-1]
    if len(state) == 1:
        input_gates, input_candidate = input_projection.split_with_sizes([2 * width, width], -1)
        hidden_gates, hidden_candidate = hidden_projection.split_with_sizes([2 * width, width], -1)
        reset_gate, update_gate = (input_gates + hidden_gates).sigmoid_().chunk(2, -1)
        candidate = _compute_tanh(torch.addcmul(input_candidate, reset_gate, hidden_candidate))
        dtype = candidate.dtype
        return (torch.lerp(candidate, state[0].to(dtype), update_gate.to(dtype)),)
    gates = input_projection + hidden_projection
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, -1)
    retained = forget_gate.sigmoid() * state[1]
    cell = torch.addcmul(retained, input_gate.sigmoid(), _compute_tanh(candidate))
    return output_gate.sigmoid() * _compute_tanh(cell), cell


def _compute_tanh(values: Tensor) -> Tensor:
    return (2 * values).sigmoid_() * 2 - 1  # torch.tanh is slower on a CPU


class SteppedLinear:
    """Computes offsets[t] + x_t W' for inputs x_t [rows, input width] of successive calls.

    Autograd would compute and accumulate a full gradient of W at each step. Here the inputs are
    saved, and the gradient is one matrix product after the last step.
    """

    def __init__(self, weight: Tensor, offsets: Tensor) -> None:
        self._inputs: list[Tensor] = []
        self._weight = weight
        if torch.is_grad_enabled():
            self._weight = weight.detach()
            offsets = _WeightGradient.apply(offsets, weight, self._inputs)
        self._offsets = offsets.unbind(0)

    def __call__(self, inputs: Tensor) -> Tensor:
        offset = self._offsets[len(self._inputs)]
        self._inputs.append(inputs.detach())
        return nn.functional.linear(inputs, self._weight).add_(offset)


class _WeightGradient(torch.autograd.Function):
    """Derives the weight's gradient from that of the offsets [T, rows, output width].

    The forward pass is the identity. The offsets' gradient equals that of the steps' outputs.
    """

    @staticmethod
    def forward(ctx: Any, offsets: Tensor, weight: Tensor, inputs: list[Tensor]) -> Tensor:
        ctx.inputs = inputs
        return offsets.view_as(offsets)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs = torch.cat(ctx.inputs).to(gradient.dtype)
        return gradient, gradient.flatten(0, 1).t() @ inputs, None
