"""The torch interface of decoders, their base class, their output layer and their ensemble."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from seqloom.data.tokenizer import END, PAD, START, UNKNOWN
from seqloom.nn.layers import Tensors, create_padding_bias

_MIN_PROBABILITY = 1e-20


@dataclass(frozen=True)
class EncoderOutput:
    """Holds an encoded batch of inputs of any modality."""

    states: Tensor  # [N, S, D]
    mask: Tensor  # [N, S], false at padding
    pooled: Tensor  # [N, D]
    copy_ids: Tensor | None = None  # [N, S], the target token that copies each position, or PAD

    @classmethod
    def create_empty(cls, batch_size: int, device: torch.device) -> EncoderOutput:
        """Return an output with no positions, which is the input of a language model."""
        states = torch.empty(batch_size, 0, 0, device=device)
        mask = states.new_empty(batch_size, 0, dtype=torch.bool)
        return cls(states, mask, states.new_empty(batch_size, 0))


class TopKPruning(NamedTuple):
    """Declares that only the `top_k` most probable extensions of each input will be used."""

    prefix_log_probs: Tensor  # [N, K]
    top_k: int


class StepOutput(NamedTuple):
    """Holds the next-token distribution of each prefix, and the state after the step."""

    log_probs: Tensor  # [N, K, V]
    attention: Tensor | None  # [N, K, S]
    state: Any


class TensorDecoder(Protocol):
    """Defines a conditional language model on tensors, which `TorchDecoder` adapts for search.

    The state holds K prefixes for each input. They are adjacent and share its encoder output.
    """

    def initialize_state(self, encoder_output: Any) -> Any:
        """Return the state of one empty prefix for each input."""

    def compute_step(
        self,
        tokens: Tensor,
        state: Any,
        with_attention: bool = False,
        pruning: TopKPruning | None = None,
    ) -> StepOutput:
        """Append `tokens` [N, K] to the prefixes. Tokens that `pruning` excludes may get -inf."""

    def reorder_state(self, state: Any, prefix_indices: Tensor) -> Any:
        """Select the prefixes `prefix_indices` [N', K'], as `Decoder.reorder_state` specifies."""

    def compute_log_probs(self, encoder_output: Any, tokens: Tensor) -> Tensor:
        """Return log-probabilities [N, T, V] after each of `tokens` [N, T], from START on."""


def shift_right(targets: Tensor) -> Tensor:
    """Return the teacher-forcing inputs [N, T] for `targets` [N, T]."""
    return nn.functional.pad(targets[:, :-1], (1, 0), value=START)


@dataclass(frozen=True)
class DecoderState:
    """Holds the cached tensors of a `NeuralDecoder`."""

    bias: Tensor  # [N, 1, S], -inf at padding
    copy_ids: Tensor | None  # [N, S]
    per_input: list[Tensors]  # for each layer; [N, ...]
    per_prefix: list[Tensors]  # for each layer; [N * K, ...]
    length: int = 0


class DecoderOutput(NamedTuple):
    """Holds a decoder's hidden states after Q tokens of each of K prefixes."""

    states: Tensor  # [N, K * Q, D]
    attention: Tensor | None  # [N, K * Q, S]
    per_prefix: list[Tensors]


class NeuralDecoder(nn.Module, ABC):
    """Implements search (K prefixes, 1 token) and teacher forcing (1 prefix, T tokens) once."""

    output: OutputLayer

    @abstractmethod
    def create_caches(self, encoder_output: EncoderOutput) -> tuple[list[Tensors], list[Tensors]]:
        """Return each layer's projections of `encoder_output`, and each layer's initial state."""

    @abstractmethod
    def run_layers(self, tokens: Tensor, state: DecoderState) -> DecoderOutput:
        """Run the layers on `tokens` [N * K, Q]."""

    def initialize_state(self, encoder_output: EncoderOutput) -> DecoderState:
        bias = create_padding_bias(encoder_output.mask)
        return DecoderState(bias, encoder_output.copy_ids, *self.create_caches(encoder_output))

    def compute_step(
        self,
        tokens: Tensor,
        state: DecoderState,
        with_attention: bool = False,
        pruning: TopKPruning | None = None,
    ) -> StepOutput:
        states, attention, per_prefix = self.run_layers(tokens.view(-1, 1), state)
        return StepOutput(
            self.output(states, attention, state.copy_ids, pruning),
            attention if with_attention else None,
            replace(state, per_prefix=per_prefix, length=state.length + 1),
        )

    def reorder_state(self, state: DecoderState, prefix_indices: Tensor) -> DecoderState:
        input_count = len(state.bias)
        if len(prefix_indices) < input_count:
            input_indices = prefix_indices[:, 0] // (len(state.per_prefix[0][0]) // input_count)
            state = replace(
                state,
                bias=state.bias[input_indices],
                copy_ids=None if state.copy_ids is None else state.copy_ids[input_indices],
                per_input=_select_rows(state.per_input, input_indices),
            )
        return replace(state, per_prefix=_select_rows(state.per_prefix, prefix_indices.flatten()))

    def compute_log_probs(self, encoder_output: EncoderOutput, tokens: Tensor) -> Tensor:
        states, attention, _ = self.run_layers(tokens, self.initialize_state(encoder_output))
        log_probs: Tensor = self.output(states, attention, encoder_output.copy_ids)
        return log_probs

    def compute_loss(
        self,
        encoder_output: EncoderOutput,
        tokens: Tensor,
        targets: Tensor,
        smoothing: float,
        attention_penalty: float = 0,
    ) -> Tensor:
        """Return the summed cross-entropy of `targets` [N, T] after `tokens` [N, T].

        `attention_penalty` weights the squared difference between 1 and each source position's
        total attention (Xu et al. 2015).
        """
        states, attention, _ = self.run_layers(tokens, self.initialize_state(encoder_output))
        loss = self.output.compute_loss(
            states, attention, encoder_output.copy_ids, targets, smoothing
        )
        if attention_penalty and attention is not None:
            coverage = (attention * (targets != PAD)[:, :, None]).sum(1)
            loss = loss + attention_penalty * ((1 - coverage).square() * encoder_output.mask).sum()
        return loss


def _select_rows(layers: list[Tensors], indices: Tensor) -> list[Tensors]:
    return [tuple(tensor.index_select(0, indices) for tensor in layer) for layer in layers]


class EnsembleDecoder:
    """Combines several decoders. The encoder output and the state have an item per member."""

    def __init__(
        self,
        members: Sequence[TensorDecoder],
        combine_log_probs: Callable[[list[Tensor]], Tensor] | None = None,
    ) -> None:
        """Average the probabilities of `members`, unless `combine_log_probs` is given."""
        self.members, self._combine_log_probs = members, combine_log_probs or average_probabilities

    def initialize_state(self, encoder_output: Sequence[Any]) -> list[Any]:
        pairs = zip(self.members, encoder_output, strict=True)
        return [member.initialize_state(member_output) for member, member_output in pairs]

    def compute_step(
        self,
        tokens: Tensor,
        state: list[Any],
        with_attention: bool = False,
        pruning: TopKPruning | None = None,
    ) -> StepOutput:
        # A token outside one member's top k may be inside the ensemble's, so none is pruned.
        steps = [
            member.compute_step(tokens, member_state, with_attention)
            for member, member_state in zip(self.members, state, strict=True)
        ]
        log_probs = self._combine_log_probs([step.log_probs for step in steps])
        # Members may tokenise the source differently, so their attention cannot be averaged.
        return StepOutput(log_probs, steps[0].attention, [step.state for step in steps])

    def reorder_state(self, state: list[Any], prefix_indices: Tensor) -> list[Any]:
        pairs = zip(self.members, state, strict=True)
        return [
            member.reorder_state(member_state, prefix_indices) for member, member_state in pairs
        ]

    def compute_log_probs(self, encoder_output: Sequence[Any], tokens: Tensor) -> Tensor:
        pairs = zip(self.members, encoder_output, strict=True)
        return self._combine_log_probs(
            [member.compute_log_probs(member_output, tokens) for member, member_output in pairs]
        )


def average_probabilities(log_probs: list[Tensor]) -> Tensor:
    """Return the logarithm of the mean of the probabilities."""
    if len(log_probs) == 1:
        return log_probs[0]
    return torch.stack(log_probs).logsumexp(0) - math.log(len(log_probs))


class OutputLayer(nn.Module):
    """Computes a softmax over the vocabulary, optionally in two levels and mixed with copying.

    With two levels (Grave et al. 2017), the first holds the `common_size` lowest ids, and its
    UNKNOWN entry represents all higher ids. Training then runs the large second level only for
    rare targets.

    Copying (See et al. 2017) generates the attended source token. Only copying can generate
    UNKNOWN, which then represents an out-of-vocabulary source symbol.
    """

    special_token_bias: Tensor

    def __init__(
        self, width: int, vocabulary_size: int, common_size: int = 0, copy: bool = False
    ) -> None:
        super().__init__()
        if not END < common_size < vocabulary_size:
            common_size = vocabulary_size
        rare_size = vocabulary_size - common_size
        self.common = nn.Linear(width, common_size)
        self.rare = nn.Linear(width, rare_size) if rare_size else None
        self.gate = nn.Linear(width, 1) if copy else None
        self._first_id = UNKNOWN if self.rare else END  # lower ids are masked
        bias = torch.where(torch.arange(common_size) < self._first_id, -torch.inf, 0.0)
        self.register_buffer("special_token_bias", bias, persistent=False)

    @torch.no_grad()
    def initialize_biases(self, counts: Tensor) -> None:
        """Initialise the biases to the unigram distribution of `counts` [V]."""
        common, rare = (counts + 0.5).log().tensor_split([self.common.out_features])
        if self.rare:
            common[UNKNOWN] = rare.logsumexp(0)
            self.rare.bias.copy_(rare - rare.mean())
        self.common.bias.copy_(common - common.mean())

    def forward(
        self,
        states: Tensor,
        attention: Tensor | None,
        copy_ids: Tensor | None,
        pruning: TopKPruning | None = None,
    ) -> Tensor:
        """Return log-probabilities [N, Q, V] for `states` [N, Q, D]."""
        log_probs = self._compute_common_logits(states).log_softmax(2)
        if self.rare:
            log_probs = self._append_rare_tokens(log_probs, states, None if self.gate else pruning)
        if self.gate is None:
            return log_probs
        assert attention is not None
        assert copy_ids is not None
        # Attention on a position that cannot be copied goes to the softmax instead.
        gate: Tensor = self.gate(states).float().sigmoid()
        copied = gate * attention * (copy_ids != PAD)[:, None]
        generated = log_probs.exp() * (1 - copied.sum(2, keepdim=True)).clamp(min=1e-6)
        mixed = generated.scatter_add(2, copy_ids[:, None].expand_as(copied), copied)
        is_impossible = (mixed == 0) & (log_probs == -torch.inf)
        return mixed.clamp(min=_MIN_PROBABILITY).log().masked_fill(is_impossible, -torch.inf)

    def compute_loss(
        self,
        states: Tensor,
        attention: Tensor | None,
        copy_ids: Tensor | None,
        targets: Tensor,
        smoothing: float,
    ) -> Tensor:
        """Return the cross-entropy summed over `targets` [N, T], smoothed within each level."""
        indices = (targets != PAD).flatten().nonzero()[:, 0]
        labels = targets.flatten()[indices, None]
        if self.gate:
            log_probs = self.forward(states, attention, copy_ids).flatten(0, 1)[indices]
            uniform_term = log_probs[:, END:].mean(1).sum()
            return -(1 - smoothing) * log_probs.gather(1, labels).sum() - smoothing * uniform_term
        states, common_size = (
            states.flatten(0, 1).index_select(0, indices),
            self.common.out_features,
        )
        common_labels = torch.where(labels < common_size, labels, UNKNOWN)
        logits = self._compute_common_logits(states)
        loss = _compute_cross_entropy(logits, common_labels, smoothing, self._first_id)
        if self.rare:
            rows = (labels >= common_size).nonzero()[:, 0]
            logits = self.rare(states.index_select(0, rows)).float()
            loss = loss + _compute_cross_entropy(logits, labels[rows] - common_size, smoothing, 0)
        return loss

    def _append_rare_tokens(
        self, common: Tensor, states: Tensor, pruning: TopKPruning | None
    ) -> Tensor:
        """Distribute the probability of UNKNOWN in `common` over the rare tokens."""
        assert self.rare is not None
        rare_mass, common_size = common[:, :, UNKNOWN], common.shape[2]
        if pruning is None or pruning.top_k >= common_size:
            rare = self.rare(states).float().log_softmax(2) + rare_mass[:, :, None]
            masked = torch.full_like(common[:, :, :END], -torch.inf)
            return torch.cat([masked, common[:, :, END:], rare], 2)
        log_probs = nn.functional.pad(common, (0, self.rare.out_features), value=-torch.inf)
        log_probs[:, :, UNKNOWN] = -torch.inf
        # `rare_mass` bounds every rare token, so most prefixes can skip the second level.
        totals = pruning.prefix_log_probs
        token_scores = (log_probs[:, :, :common_size] + totals[:, :, None]).amax(1)
        is_required = rare_mass + totals >= token_scores.topk(pruning.top_k).values[:, -1:]
        rows = is_required.flatten().nonzero()[:, 0]
        if len(rows):
            rare = self.rare(states.flatten(0, 1)[rows]).float().log_softmax(1)
            log_probs.flatten(0, 1)[rows, common_size:] = rare + rare_mass.flatten()[rows, None]
        return log_probs

    def _compute_common_logits(self, states: Tensor) -> Tensor:
        bias = self.common.bias + self.special_token_bias
        return nn.functional.linear(states, self.common.weight, bias).float()


class _CrossEntropy(torch.autograd.Function):
    """Computes the gradient [rows, V] in place from the softmax, in fewer passes than autograd."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, labels: Tensor, smoothing: float, first_id: int
    ) -> Tensor:
        """Exclude the columns before `first_id`, which are masked, from label smoothing."""
        gradient = logits.softmax(1)
        likelihoods = gradient.gather(1, labels)
        negative_log_likelihood = -likelihoods.clamp(min=_MIN_PROBABILITY).log().sum()
        margin = logits.gather(1, labels).sum() - logits[:, first_id:].mean(1).sum()
        gradient.scatter_(1, labels, likelihoods - (1 - smoothing))
        gradient[:, first_id:].sub_(smoothing / (logits.shape[1] - first_id))
        ctx.gradient = gradient
        return negative_log_likelihood + smoothing * margin

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None, None, None]:
        is_unscaled = scale.is_cpu and scale == 1
        return ctx.gradient if is_unscaled else ctx.gradient * scale, None, None, None


_compute_cross_entropy: Callable[[Tensor, Tensor, float, int], Tensor] = _CrossEntropy.apply
