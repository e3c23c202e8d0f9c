"""A Hugging Face encoder-decoder as a `TensorDecoder`.

Its token ids are offset by SPECIAL_TOKEN_COUNT, as seqloom's special tokens have the lowest ids.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from seqloom.data.tokenizer import END, SPECIAL_TOKEN_COUNT
from seqloom.errors import format_list, warn
from seqloom.nn.decoder import EncoderOutput, StepOutput, TopKPruning

# Unsupported settings of `generate`, each with the value that disables it.
_UNSUPPORTED_SETTINGS = {
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "sequence_bias": None,
}


@dataclass(frozen=True)
class _State:
    encoder_output: EncoderOutput
    input_indices: Tensor  # [N * K], each prefix's input
    prefixes: Tensor  # [N * K, T], in the model's own ids
    cache: Any = None


class HubDecoder:
    def __init__(self, model: Any) -> None:
        self.model = model
        config = model.generation_config
        start_id = config.decoder_start_token_id
        self._start_id = config.bos_token_id if start_id is None else start_id
        self._end_ids: list[int] = torch.tensor(config.eos_token_id).flatten().tolist()
        self.min_length = max(config.min_length or 0, 1 + (config.min_new_tokens or 0))
        self._processors = _create_logits_processors(
            config, self._end_ids, self.min_length, model.device
        )

    def encode_batch(self, tokens: Tensor, mask: Tensor) -> EncoderOutput:
        """Encode `tokens` [N, S], which are the model's ids without the offset."""
        states = self.model.get_encoder()(input_ids=tokens, attention_mask=mask.long())[0]
        return EncoderOutput(states, mask, states[:, 0])

    def initialize_state(self, encoder_output: EncoderOutput) -> _State:
        input_indices = torch.arange(len(encoder_output.mask), device=encoder_output.mask.device)
        return _State(encoder_output, input_indices, input_indices.new_empty(len(input_indices), 0))

    def compute_step(
        self,
        tokens: Tensor,
        state: _State,
        with_attention: bool = False,
        pruning: TopKPruning | None = None,
    ) -> StepOutput:
        model_ids = self._convert_to_model_ids(tokens.reshape(-1, 1))
        prefixes = torch.cat([state.prefixes, model_ids], 1)
        result = self._run_decoder(
            state, model_ids, use_cache=True, output_attentions=with_attention
        )
        log_probs = self._convert_to_log_probs(self._processors(prefixes, result.logits[:, 0]))
        attention = (
            result.cross_attentions[-1].mean(1).view(*tokens.shape, -1) if with_attention else None
        )
        state = replace(state, prefixes=prefixes, cache=result.cache)
        return StepOutput(log_probs.view(*tokens.shape, -1), attention, state)

    def reorder_state(self, state: _State, prefix_indices: Tensor) -> _State:
        prefix_indices = prefix_indices.flatten()
        input_indices, cache = state.input_indices[prefix_indices], copy.copy(state.cache)
        if cache is not None:
            cache.self_attention_cache = _reorder_cache(cache.self_attention_cache, prefix_indices)
            if not torch.equal(input_indices, state.input_indices):  # else it is unchanged
                cache.cross_attention_cache = _reorder_cache(
                    cache.cross_attention_cache, prefix_indices
                )
        return _State(state.encoder_output, input_indices, state.prefixes[prefix_indices], cache)

    def compute_log_probs(self, encoder_output: EncoderOutput, tokens: Tensor) -> Tensor:
        prefixes = self._convert_to_model_ids(tokens)
        logits = self._run_decoder(
            self.initialize_state(encoder_output), prefixes, use_cache=False
        ).logits
        for position in range(tokens.shape[1] if self._processors else 0):
            logits[:, position] = self._processors(prefixes[:, : position + 1], logits[:, position])
        return self._convert_to_log_probs(logits)

    def _run_decoder(self, state: _State, tokens: Tensor, **options: bool) -> Any:
        states: Any = state.encoder_output.states[state.input_indices]
        return self.model(
            encoder_outputs=BaseModelOutput(states),
            attention_mask=state.encoder_output.mask[state.input_indices].long(),
            decoder_input_ids=tokens,
            cache=state.cache,
            **options,
        )

    def _convert_to_model_ids(self, tokens: Tensor) -> Tensor:
        """Remove the id offset from `tokens`, and map every special token to the model's start id.

        The outputs that follow a special token other than START are unused.
        """
        return torch.where(
            tokens < SPECIAL_TOKEN_COUNT, self._start_id, tokens - SPECIAL_TOKEN_COUNT
        )

    def _convert_to_log_probs(self, logits: Tensor) -> Tensor:
        log_probs = nn.functional.pad(
            logits.log_softmax(-1), (SPECIAL_TOKEN_COUNT, 0), value=-torch.inf
        )
        end_ids = [SPECIAL_TOKEN_COUNT + end for end in self._end_ids]
        log_probs[..., END] = log_probs[..., end_ids].amax(-1)
        log_probs[..., end_ids] = -torch.inf
        return log_probs


def _reorder_cache(cache: Any, prefix_indices: Tensor) -> Any:
    """Reorder a copy, because transformers works in place and exact search reuses states."""
    cache = copy.copy(cache)
    cache.layers = [copy.copy(layer) for layer in cache.layers]
    cache.reorder_cache(prefix_indices)
    return cache


def _create_logits_processors(
    config: Any, end_ids: list[int], min_length: int, device: torch.device
) -> Any:
    """Return the processors that `config` specifies, in the order that `generate` uses."""
    hub: Any = transformers
    names = [
        name
        for name, disabled in _UNSUPPORTED_SETTINGS.items()
        if getattr(config, name) not in (None, disabled)
    ]
    if names:
        warn(f"These generation settings of the model are not supported: {format_list(names)}.")
    processors = hub.LogitsProcessorList()
    if config.repetition_penalty not in (None, 1):
        processors.append(hub.RepetitionPenaltyLogitsProcessor(config.repetition_penalty))
    if config.no_repeat_ngram_size:
        processors.append(hub.NoRepeatNGramLogitsProcessor(config.no_repeat_ngram_size))
    if config.bad_words_ids:
        processors.append(hub.NoBadWordsLogitsProcessor(config.bad_words_ids, end_ids))
    if min_length > 1:
        processors.append(hub.MinLengthLogitsProcessor(min_length, end_ids, device))
    if config.forced_bos_token_id is not None:
        processors.append(hub.ForcedBOSTokenLogitsProcessor(config.forced_bos_token_id))
    if config.suppress_tokens:
        processors.append(hub.SuppressTokensLogitsProcessor(config.suppress_tokens, device))
    if suppressed_ids := config.begin_suppress_tokens:
        begin_index = 1 if config.forced_bos_token_id is None else 2
        processors.append(
            hub.SuppressTokensAtBeginLogitsProcessor(suppressed_ids, begin_index, device)
        )
    return processors
