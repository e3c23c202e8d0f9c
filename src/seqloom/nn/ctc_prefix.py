"""A CTC head as a `TensorDecoder` (Watanabe et al. 2017).

A token's probability is the total of all texts that start with the extended prefix, divided by that
of all texts that start with the prefix. A complete text therefore gets its CTC probability.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqloom.data.tokenizer import END
from seqloom.nn.decoder import StepOutput, TopKPruning
from seqloom.nn.speech import BLANK, SpeechEncoderOutput

# Finite substitutes for log 0, so that their differences are not NaN.
_PADDING_LOG_PROB, _LOG_ZERO = -1e4, -1e9


class _State(NamedTuple):
    log_probs: Tensor  # [N, V, S]; a padding frame is blank with probability 1
    probabilities: Tensor  # [N, S, V]
    # [N, K, S + 1]: log P that the first s frames emit the prefix and end in a label or a blank
    non_blank: Tensor
    blank: Tensor
    last_tokens: Tensor | None  # [N, K], the prefix's last token; None before the first step


class CtcPrefixDecoder:
    def initialize_state(self, encoder_output: SpeechEncoderOutput) -> _State:
        padding = torch.full_like(encoder_output.log_probs[0, 0], _PADDING_LOG_PROB)
        padding[BLANK] = 0
        frames = torch.where(
            encoder_output.memory.mask[:, :, None], encoder_output.log_probs, padding
        ).double()
        blank = nn.functional.pad(frames[:, None, :, BLANK].cumsum(2), (1, 0))
        log_zeros = torch.full_like(blank, _LOG_ZERO)
        return _State(frames.mT.contiguous(), frames.exp(), log_zeros, blank, None)

    def compute_step(
        self,
        tokens: Tensor,
        state: _State,
        with_attention: bool = False,
        pruning: TopKPruning | None = None,
    ) -> StepOutput:
        non_blank, blank, prefix_log_probs = state.non_blank, state.blank, 0.0 * tokens
        token_log_probs = state.log_probs[
            torch.arange(len(tokens), device=tokens.device)[:, None], tokens
        ]
        if state.last_tokens is not None:
            # A repeated label needs a blank before it.
            is_repeat = (tokens == state.last_tokens)[:, :, None]
            predecessors = torch.where(is_repeat, blank, non_blank.logaddexp(blank))[:, :, :-1]
            prefix_log_probs = (predecessors + token_log_probs).logsumexp(2)
            non_blank = _solve_recurrence(predecessors, token_log_probs)
            blank = _solve_recurrence(non_blank[:, :, :-1], state.log_probs[:, None, BLANK])

        totals = non_blank.logaddexp(blank)
        peak = totals[:, :, :-1].amax(2, keepdim=True)
        extended = (
            (totals[:, :, :-1] - peak).exp() @ state.probabilities
        ).log() + peak  # [N, K, V]
        extended.scatter_(
            2, tokens[:, :, None], (blank[:, :, :-1] + token_log_probs).logsumexp(2, True)
        )
        extended[:, :, :END], extended[:, :, END] = -torch.inf, totals[:, :, -1]
        log_probs = (extended - prefix_log_probs[:, :, None]).clamp(max=0).float()
        log_probs = log_probs.masked_fill(log_probs < _PADDING_LOG_PROB / 2, -torch.inf)
        return StepOutput(
            log_probs, None, state._replace(non_blank=non_blank, blank=blank, last_tokens=tokens)
        )

    def reorder_state(self, state: _State, prefix_indices: Tensor) -> _State:
        input_indices = (
            prefix_indices[:, 0] // state.non_blank.shape[1]
            if len(prefix_indices) < len(state.log_probs)
            else ...
        )
        return _State(
            state.log_probs[input_indices],
            state.probabilities[input_indices],
            state.non_blank.flatten(0, 1)[prefix_indices],
            state.blank.flatten(0, 1)[prefix_indices],
            None if state.last_tokens is None else state.last_tokens.flatten()[prefix_indices],
        )

    def compute_log_probs(self, encoder_output: SpeechEncoderOutput, tokens: Tensor) -> Tensor:
        state, steps = self.initialize_state(encoder_output), []
        for column in tokens.unbind(1):
            log_probs, _, state = self.compute_step(column[:, None], state)
            steps.append(log_probs)
        return torch.cat(steps, 1)


def _solve_recurrence(inflow: Tensor, emissions: Tensor) -> Tensor:
    """Compute r[s] = (r[s - 1] + inflow[s - 1]) * emissions[s] in log space, without a loop."""
    cumulative = emissions.cumsum(2)
    forward = cumulative + (inflow - cumulative + emissions).logcumsumexp(2)
    return nn.functional.pad(forward, (1, 0), value=_LOG_ZERO)
