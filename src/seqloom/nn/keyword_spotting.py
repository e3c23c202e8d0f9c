"""A causal network that scores, every 40 ms, whether a word has just ended."""

import torch
from torch import Tensor, nn

from seqloom.config import NetworkConfig
from seqloom.data.mel import BANDS
from seqloom.detect.events import STEP_FRAMES
from seqloom.nn.layers import Dropout

_FLOOR, _MEAN, _STD = -12.0, -5.0, 4.0  # of log-mel features, over all usual gains
_PRIOR_LOGIT = -4.0


def list_dilations(layer_count: int) -> list[int]:
    return [(1, 2, 4, 8, 1, 2)[layer] if layer < 6 else 8 for layer in range(layer_count)]


def compute_receptive_field(layer_count: int) -> int:
    """Return the receptive field of a score, in frames."""
    return STEP_FRAMES * (1 + 2 * sum(list_dilations(layer_count)))


class KeywordSpottingNetwork(nn.Module):
    """Applies dilated convolutions. The state holds only each layer's most recent inputs."""

    threshold: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width, self._dilations = config.width, list_dilations(config.encoder_layers)
        self.project = nn.Linear(STEP_FRAMES * BANDS, width)
        self.layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in self._dilations)
        self.dropout = Dropout(config.dropout)
        self.score = nn.Linear(width, 1)
        nn.init.constant_(self.score.bias, _PRIOR_LOGIT)
        self.register_buffer("threshold", torch.zeros(()))  # a logit, which validation sets

    def create_initial_state(self, stream_count: int) -> Tensor:
        return self.threshold.new_zeros(
            2 * sum(self._dilations), stream_count, self.score.in_features
        )

    def forward(self, frames: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits [N, S] and the next state for `frames` [N, 4 * S, BANDS]."""
        scaled = (nn.functional.softplus(frames - _FLOOR) + (_FLOOR - _MEAN)) / _STD
        steps = scaled.reshape(state.shape[1], -1, STEP_FRAMES * BANDS).transpose(0, 1)
        states, next_state = (
            self.project(steps),
            [],
        )  # [S, N, D], so that slices of time are contiguous
        histories = state.split_with_sizes([2 * dilation for dilation in self._dilations])
        for layer, dilation, history in zip(self.layers, self._dilations, histories, strict=True):
            context = torch.cat([history, states])
            next_state.append(context[-2 * dilation :])
            taps = torch.cat([context[: -2 * dilation], context[dilation:-dilation], states], 2)
            states = states + self.dropout(layer(taps).relu())
        return self.score(states)[:, :, 0].T.float(), torch.cat(next_state)
