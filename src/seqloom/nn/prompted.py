"""A decoder whose outputs begin with a prompt."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqloom.data.tokenizer import END, PAD
from seqloom.nn.decoder import StepOutput, TensorDecoder, TopKPruning


class PromptState(NamedTuple):
    inner: Any  # the wrapped decoder's encoder output or state
    tokens: Tensor  # [N * K, P], the remaining prompt, followed by END and PAD


class PromptedDecoder:
    """Gives each prompt token probability 1, so that only the continuation is scored."""

    def __init__(self, decoder: TensorDecoder) -> None:
        self.decoder = decoder

    def initialize_state(self, encoder_output: PromptState) -> PromptState:
        return encoder_output._replace(inner=self.decoder.initialize_state(encoder_output.inner))

    def compute_step(
        self,
        tokens: Tensor,
        state: PromptState,
        with_attention: bool = False,
        pruning: TopKPruning | None = None,
    ) -> StepOutput:
        log_probs, attention, inner = self.decoder.compute_step(tokens, state.inner, with_attention)
        if state.tokens.shape[1]:
            log_probs = _force_prompt(log_probs, state.tokens[:, 0].view(tokens.shape))
        return StepOutput(log_probs, attention, PromptState(inner, state.tokens[:, 1:]))

    def reorder_state(self, state: PromptState, prefix_indices: Tensor) -> PromptState:
        return PromptState(
            self.decoder.reorder_state(state.inner, prefix_indices),
            state.tokens[prefix_indices.flatten()],
        )

    def compute_log_probs(self, encoder_output: PromptState, tokens: Tensor) -> Tensor:
        log_probs = self.decoder.compute_log_probs(encoder_output.inner, tokens)
        prompt_tokens = encoder_output.tokens[:, : tokens.shape[1]]
        log_probs[:, : prompt_tokens.shape[1]] = _force_prompt(
            log_probs[:, : prompt_tokens.shape[1]], prompt_tokens
        )
        return log_probs


def _force_prompt(log_probs: Tensor, prompt_tokens: Tensor) -> Tensor:
    """Give probability 1 in `log_probs` [N, Q, V] to `prompt_tokens` [N, Q] except PAD and END."""
    one_hot = torch.full_like(log_probs, -torch.inf).scatter_(2, prompt_tokens[:, :, None], 0)
    return torch.where(
        ((prompt_tokens != PAD) & (prompt_tokens != END))[:, :, None], one_hot, log_probs
    )
