"""GRU and LSTM encoders and decoders, and the text-to-text network of any architecture."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from seqloom.config import NetworkConfig
from seqloom.data.tokenizer import PAD
from seqloom.nn.decoder import (
    DecoderOutput,
    DecoderState,
    EncoderOutput,
    NeuralDecoder,
    OutputLayer,
)
from seqloom.nn.layers import (
    GATE_COUNTS,
    AdditiveAttention,
    Dropout,
    Embedding,
    MultiplicativeAttention,
    SteppedLinear,
    StoredNamesModule,
    Tensors,
    advance_cell,
    run_cell,
)
from seqloom.nn.transformer import TransformerDecoder, TransformerEncoder

_CELLS = {"gru": nn.GRU, "lstm": nn.LSTM}
_RECURRENT_GAIN = 3.0  # a new cell's outputs are small beside the input that they are added to


def reverse_rows(values: Tensor, mask: Tensor) -> Tensor:
    """Reverse each row of `values` [N, S, ...] where `mask` is true, keeping the padding last."""
    batch_size, length = mask.shape
    positions = torch.arange(length, device=mask.device)
    reversed_positions = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
    rows = reversed_positions + length * torch.arange(batch_size, device=mask.device)[:, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).view(values.shape)


class _Residual(nn.Module):
    """Adds a recurrent layer's input to its output, where their widths agree, and normalises."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.dropout = Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        outputs = self.dropout(outputs)
        if inputs.shape == outputs.shape:
            outputs = torch.add(inputs, outputs, alpha=_RECURRENT_GAIN)
        normalized: Tensor = self.norm(outputs)
        return normalized


def _list_input_widths(config: NetworkConfig, layer_count: int) -> list[int]:
    return [config.embedding_width or config.width] + [config.width] * (layer_count - 1)


class _BidirectionalLayer(StoredNamesModule):
    """Runs two unidirectional cells, which unlike packed sequences use the fused CPU kernel."""

    def __init__(self, input_width: int, config: NetworkConfig) -> None:
        super().__init__()
        cell = _CELLS[config.architecture]
        self.forward_rnn = cell(input_width, config.width // 2, batch_first=True)
        self.backward_rnn = cell(input_width, config.width // 2, batch_first=True)
        self.residual = _Residual(config)

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        forward_states, _ = run_cell(self.forward_rnn, inputs)
        backward_states, _ = run_cell(self.backward_rnn, reverse_rows(inputs, mask))
        states: Tensor = self.residual(
            inputs, torch.cat([forward_states, reverse_rows(backward_states, mask)], 2)
        )
        return states


class RecurrentEncoder(nn.Module):
    def __init__(self, embedding: nn.Module, config: NetworkConfig) -> None:
        super().__init__()
        widths = _list_input_widths(config, config.encoder_layers)
        self.embedding = embedding
        self.layers = nn.ModuleList(_BidirectionalLayer(width, config) for width in widths)

    def forward(self, inputs: Any, mask: Tensor) -> EncoderOutput:
        """Encode `inputs`, which `self.embedding` maps to vectors [N, S, D]."""
        states = self.embedding(inputs)
        for layer in self.layers:
            states = layer(states, mask)
        half_width = states.shape[2] // 2
        final_states = states[torch.arange(states.shape[0], device=mask.device), mask.sum(1) - 1]
        return EncoderOutput(
            states, mask, torch.cat([final_states[:, :half_width], states[:, 0, half_width:]], 1)
        )


class _ConditionalLayer(StoredNamesModule):
    """Holds the modules that initialise a cell from the source and mix in a context vector."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.has_cell_state = config.architecture == "lstm"
        self.bridge = nn.Linear(config.width, config.width)
        self.residual = _Residual(config)
        # The mix is gated where the context has not already passed through the cell's gates.
        self.is_gated = config.attention == "multiplicative"
        self.mix = nn.Linear(2 * config.width, 2 * config.width if self.is_gated else config.width)
        self.dropout = Dropout(config.dropout)
        self.norm = nn.LayerNorm(config.width)

    def create_initial_state(self, encoder_output: EncoderOutput) -> Tensors:
        initial = self.bridge(encoder_output.pooled)
        return (torch.zeros_like(initial), initial) if self.has_cell_state else (initial.tanh(),)

    def mix_context(self, states: Tensor, contexts: Tensor) -> Tensor:
        mixed = self.mix(torch.cat([states, contexts], 2))
        mixed = nn.functional.glu(mixed) if self.is_gated else mixed
        combined: Tensor = self.norm(self.dropout(mixed) + states + contexts)
        return combined


class _MultiplicativeLayer(_ConditionalLayer):
    """Runs the cell on the whole target, and then applies multiplicative attention, if any."""

    def __init__(self, input_width: int, config: NetworkConfig) -> None:
        super().__init__(config)
        self.attention = None
        if config.attention == "none":
            input_width += config.width
        else:
            self.attention = MultiplicativeAttention(config.width)
        self.cell = _CELLS[config.architecture](input_width, config.width, batch_first=True)

    def project_source(self, encoder_output: EncoderOutput) -> Tensors:
        if self.attention is None:
            return (encoder_output.pooled[:, None],)
        return encoder_output.states, self.attention.key(encoder_output.states)

    def forward(
        self, inputs: Tensor, projections: Tensors, bias: Tensor, cell_state: Tensors
    ) -> tuple[Tensor, Tensor | None, Tensors]:
        grouped_shape = (bias.shape[0], -1, projections[0].shape[2])  # [N, K * Q, D]
        cell_inputs = inputs
        if self.attention is None:
            contexts = projections[0].expand(
                -1, inputs.shape[0] // bias.shape[0] * inputs.shape[1], -1
            )
            cell_inputs = torch.cat([inputs, contexts.reshape(*inputs.shape[:2], -1)], 2)
        outputs, cell_state = run_cell(self.cell, cell_inputs, cell_state)
        states = self.residual(inputs, outputs).reshape(grouped_shape)
        if self.attention is None:
            return self.mix_context(states, contexts), None, cell_state
        weights = self.attention(states, projections[1], bias)
        return self.mix_context(states, weights @ projections[0]), weights, cell_state


class _AdditiveLayer(_ConditionalLayer):
    """Attends from the previous state and feeds the context to the cell, one step at a time."""

    def __init__(self, input_width: int, config: NetworkConfig) -> None:
        super().__init__(config)
        width, gates = config.width, GATE_COUNTS[config.architecture] * config.width
        self.attention = AdditiveAttention(width)
        self.input_projection = nn.Linear(input_width, gates)
        self.context_projection = nn.Linear(width, gates, bias=False)
        self.hidden_projection = nn.Linear(width, gates + width)  # the gates and the query

    def project_source(self, encoder_output: EncoderOutput) -> Tensors:
        return encoder_output.states, self.attention.key(encoder_output.states)

    def forward(
        self, inputs: Tensor, projections: Tensors, bias: Tensor, cell_state: Tensors
    ) -> tuple[Tensor, Tensor | None, Tensors]:
        row_count, step_count, _ = inputs.shape
        values, keys = projections
        batch_size, _, width = values.shape
        project_context = SteppedLinear(
            self.context_projection.weight, self.input_projection(inputs.transpose(0, 1))
        )
        project_hidden = SteppedLinear(
            self.hidden_projection.weight,
            self.hidden_projection.bias.expand(step_count, row_count, -1),
        )
        step_outputs = []
        for _ in range(step_count):
            gates, query = project_hidden(cell_state[0]).split_with_sizes(
                [self.input_projection.out_features, width], 1
            )
            weights = self.attention(query.view(batch_size, -1, width), keys, bias)  # [N, K, S]
            context = weights @ values
            cell_state = advance_cell(
                project_context(context.view(row_count, width)), gates, cell_state
            )
            step_outputs.append((cell_state[0].view(batch_size, -1, width), context, weights))
        outputs, contexts, weights = (
            torch.cat(parts, 1) for parts in zip(*step_outputs, strict=True)
        )
        states = self.residual(inputs.reshape(batch_size, -1, inputs.shape[2]), outputs)
        return self.mix_context(states, contexts), weights, cell_state


class _LanguageModelLayer(nn.Module):
    """Runs a cell with no source."""

    def __init__(self, input_width: int, config: NetworkConfig) -> None:
        super().__init__()
        self.cell = _CELLS[config.architecture](input_width, config.width, batch_first=True)
        self.residual = _Residual(config)

    def project_source(self, encoder_output: EncoderOutput) -> Tensors:
        return ()

    def create_initial_state(self, encoder_output: EncoderOutput) -> Tensors:
        initial = encoder_output.pooled.new_zeros(
            encoder_output.pooled.shape[0], self.cell.hidden_size
        )
        return (initial, initial) if isinstance(self.cell, nn.LSTM) else (initial,)

    def forward(
        self, inputs: Tensor, projections: Tensors, bias: Tensor, cell_state: Tensors
    ) -> tuple[Tensor, Tensor | None, Tensors]:
        outputs, cell_state = run_cell(self.cell, inputs, cell_state)
        return (
            self.residual(inputs, outputs).reshape(bias.shape[0], -1, outputs.shape[2]),
            None,
            cell_state,
        )


class RecurrentDecoder(NeuralDecoder):
    def __init__(
        self, vocabulary_size: int, config: NetworkConfig, has_source: bool = True
    ) -> None:
        super().__init__()
        widths = _list_input_widths(config, config.decoder_layers)
        conditional_type = (
            _AdditiveLayer if config.attention == "additive" else _MultiplicativeLayer
        )
        layer_type = conditional_type if has_source else _LanguageModelLayer
        self.embedding = Embedding(vocabulary_size, widths[0], config.dropout)
        self.layers: Any = nn.ModuleList(layer_type(width, config) for width in widths)
        self.output = OutputLayer(config.width, vocabulary_size, config.common_tokens, config.copy)

    def create_caches(self, encoder_output: EncoderOutput) -> tuple[list[Tensors], list[Tensors]]:
        projections = [layer.project_source(encoder_output) for layer in self.layers]
        return projections, [layer.create_initial_state(encoder_output) for layer in self.layers]

    def run_layers(self, tokens: Tensor, state: DecoderState) -> DecoderOutput:
        states, per_prefix = self.embedding(tokens), []
        for layer, projections, cell_state in zip(
            self.layers, state.per_input, state.per_prefix, strict=True
        ):
            states, attention, cell_state = layer(
                states.view(*tokens.shape, -1), projections, state.bias, cell_state
            )
            per_prefix.append(cell_state)
        return DecoderOutput(states, attention, per_prefix)


def build_decoder(
    vocabulary_size: int, config: NetworkConfig, has_source: bool = True
) -> NeuralDecoder:
    decoder_type = TransformerDecoder if config.architecture == "transformer" else RecurrentDecoder
    return decoder_type(vocabulary_size, config, has_source)


class Seq2Seq(nn.Module):
    """Holds a text encoder and a decoder."""

    source_to_target: Tensor

    def __init__(
        self, config: NetworkConfig, source_to_target: Tensor, vocabulary_size: int
    ) -> None:
        """Build the network. `source_to_target` maps each source id to its copy's id, or PAD."""
        super().__init__()
        self.config = config
        self.register_buffer("source_to_target", source_to_target, persistent=False)
        self.encoder: TransformerEncoder | RecurrentEncoder
        if config.architecture == "transformer":
            self.encoder = TransformerEncoder(len(source_to_target), config)
        else:
            width = config.embedding_width or config.width
            embedding = Embedding(len(source_to_target), width, config.dropout)
            self.encoder = RecurrentEncoder(embedding, config)
        self.decoder = build_decoder(vocabulary_size, config)

    def encode(self, tokens: Tensor) -> EncoderOutput:
        """Encode `tokens` [N, S]. The output's positions are in input order even if reversed."""
        mask = tokens != PAD
        if self.config.reverse_source:
            encoder_output: EncoderOutput = self.encoder(reverse_rows(tokens, mask), mask)
            encoder_output = replace(
                encoder_output, states=reverse_rows(encoder_output.states, mask)
            )
        else:
            encoder_output = self.encoder(tokens, mask)
        return (
            replace(encoder_output, copy_ids=self.source_to_target[tokens])
            if self.config.copy
            else encoder_output
        )
