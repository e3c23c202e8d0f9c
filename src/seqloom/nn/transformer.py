"""A pre-norm Transformer (Vaswani et al. 2017)."""

from typing import Any

import torch
from torch import Tensor, nn

from seqloom.config import NetworkConfig
from seqloom.nn.decoder import (
    DecoderOutput,
    DecoderState,
    EncoderOutput,
    NeuralDecoder,
    OutputLayer,
)
from seqloom.nn.layers import (
    Dropout,
    Embedding,
    StoredNamesModule,
    Tensors,
    compute_positional_encodings,
    create_padding_bias,
)

_EMBEDDING_GAIN = 6.0  # gives token embeddings the same norm as the positional encodings


class _Attention(StoredNamesModule):
    """Computes multi-head attention over keys and values that the caller projects and caches."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.query = nn.Linear(config.width, config.width)
        self.key_value = nn.Linear(config.width, 2 * config.width)
        self.output_projection = nn.Linear(config.width, config.width)
        self.dropout = Dropout(config.dropout)

    def project_keys_values(self, states: Tensor) -> Tensors:
        """Return the keys and the values, each [rows, heads, positions, D / heads]."""
        return tuple(
            self._split_heads(half).contiguous() for half in self.key_value(states).chunk(2, 2)
        )

    def forward(
        self, states: Tensor, keys_values: Tensors, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        keys, values = keys_values
        scores = (
            self._split_heads(self.query(states)) @ keys.transpose(2, 3) * keys.shape[3] ** -0.5
        )
        weights = (scores if bias is None else scores + bias).softmax(3)
        return self.dropout(
            self.output_projection((weights @ values).transpose(1, 2).flatten(2))
        ), weights

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.view(*states.shape[:2], self.heads, -1).transpose(1, 2)


class _Layer(StoredNamesModule):
    def __init__(self, config: NetworkConfig, *, has_source: bool) -> None:
        super().__init__()
        width = config.width
        self.self_attention = _Attention(config)
        self.cross_attention: Any = _Attention(config) if has_source else None
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.ReLU(inplace=True),
            nn.Linear(4 * width, width),
            Dropout(config.dropout),
        )

    def apply_self_attention(
        self, states: Tensor, cache: Tensors, bias: Tensor | None
    ) -> tuple[Tensor, Tensors]:
        normalized = self.self_attention.norm(states)
        keys_values = self.self_attention.project_keys_values(normalized)
        if cache:
            keys_values = tuple(torch.cat(pair, 2) for pair in zip(cache, keys_values, strict=True))
        return states + self.self_attention(normalized, keys_values, bias)[0], keys_values


class TransformerEncoder(nn.Module):
    def __init__(self, vocabulary_size: int, config: NetworkConfig) -> None:
        super().__init__()
        self.embedding = Embedding(vocabulary_size, config.width, config.dropout, _EMBEDDING_GAIN)
        self.layers: Any = nn.ModuleList(
            _Layer(config, has_source=False) for _ in range(config.encoder_layers)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor, mask: Tensor) -> EncoderOutput:
        states, bias = self.embedding(tokens), create_padding_bias(mask)[:, None]
        states = states + compute_positional_encodings(0, tokens.shape[1], states)
        for layer in self.layers:
            states, _ = layer.apply_self_attention(states, (), bias)
            states = states + layer.feed_forward(states)
        states = self.norm(states)
        return EncoderOutput(
            states, mask, (states * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)
        )


class TransformerDecoder(NeuralDecoder):
    def __init__(
        self, vocabulary_size: int, config: NetworkConfig, has_source: bool = True
    ) -> None:
        super().__init__()
        self.embedding = Embedding(vocabulary_size, config.width, config.dropout, _EMBEDDING_GAIN)
        self.layers: Any = nn.ModuleList(
            _Layer(config, has_source=has_source) for _ in range(config.decoder_layers)
        )
        self.norm = nn.LayerNorm(config.width)
        self.output = OutputLayer(config.width, vocabulary_size, config.common_tokens, config.copy)

    def create_caches(self, encoder_output: EncoderOutput) -> tuple[list[Tensors], list[Tensors]]:
        heads = self.layers[0].self_attention.heads
        empty_cache = encoder_output.states.new_empty(
            encoder_output.mask.shape[0], heads, 0, len(self.norm.weight) // heads
        )
        projections = [
            layer.cross_attention.project_keys_values(encoder_output.states)
            if layer.cross_attention
            else ()
            for layer in self.layers
        ]
        return projections, [(empty_cache, empty_cache)] * len(projections)

    def run_layers(self, tokens: Tensor, state: DecoderState) -> DecoderOutput:
        step_count, causal_bias = tokens.shape[1], None
        if step_count > 1:
            causal_bias = torch.full(
                (step_count, state.length + step_count), -torch.inf, device=tokens.device
            )
            causal_bias = causal_bias.triu(state.length + 1)
        states, per_prefix, weights = self.embedding(tokens), [], None
        states = states + compute_positional_encodings(state.length, step_count, states)
        for layer, source_keys_values, cache in zip(
            self.layers, state.per_input, state.per_prefix, strict=True
        ):
            states, keys_values = layer.apply_self_attention(
                states.view(*tokens.shape, -1), cache, causal_bias
            )
            states = states.view(state.bias.shape[0], -1, states.shape[2])  # [N, K * Q, D]
            if layer.cross_attention:
                queries = layer.cross_attention.norm(states)
                contexts, weights = layer.cross_attention(
                    queries, source_keys_values, state.bias[:, None]
                )
                states = states + contexts
            states = states + layer.feed_forward(states)
            per_prefix.append(keys_values)
        return DecoderOutput(
            self.norm(states), None if weights is None else weights.mean(1), per_prefix
        )
