"""The speech network: a subsampling encoder, a CTC head and an optional attention decoder."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqloom.config import NetworkConfig
from seqloom.data.mel import BANDS
from seqloom.data.tokenizer import END, PAD
from seqloom.nn.decoder import EncoderOutput
from seqloom.nn.layers import Dropout, StoredNamesModule, compute_positional_encodings
from seqloom.nn.seq2seq import RecurrentEncoder, build_decoder

SUBSAMPLING = 4
BLANK = PAD

_CHANNELS = 16, 32
_MASKED_LOGIT = -1e4  # finite, because the gradient of the CTC loss would otherwise be NaN


class SpeechEncoderOutput(NamedTuple):
    """Holds the input of the attention decoder and the output of the CTC head."""

    memory: EncoderOutput
    log_probs: Tensor  # [N, S, V], of the CTC head


class _Subsampler(StoredNamesModule):
    """Applies two strided convolutions over time and frequency."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(BANDS))
        self.register_buffer("std", torch.ones(BANDS))
        self.first_convolution = nn.Conv2d(1, _CHANNELS[0], (3, 5), 2, (1, 2))
        self.second_convolution = nn.Conv2d(*_CHANNELS, 3, 2, 1)
        self.project = nn.Linear(_CHANNELS[1] * BANDS // SUBSAMPLING, config.width)
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)

    def forward(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        """Embed frames [N, T, BANDS] with their mask. Padding is zeroed, as at a clip's edge."""
        frames, mask = inputs
        feature_maps = ((frames - self.mean) / self.std * mask[:, :, None])[:, None]
        feature_maps = self.first_convolution(feature_maps).relu() * mask[:, None, ::2, None]
        feature_maps = self.second_convolution(
            feature_maps.contiguous(memory_format=torch.channels_last)
        ).relu()
        states = self.project(feature_maps.permute(0, 2, 3, 1).flatten(2))
        dropped: Tensor = self.dropout(self.norm(states))
        return dropped


class SpeechNetwork(nn.Module):
    special_token_bias: Tensor

    def __init__(self, config: NetworkConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.head = config.head
        self.encoder = RecurrentEncoder(_Subsampler(config), config)
        self.ctc = nn.Linear(config.width, vocabulary_size)
        self.decoder = None if self.head == "ctc" else build_decoder(vocabulary_size, config)
        is_special = (torch.arange(vocabulary_size) <= END) & (
            torch.arange(vocabulary_size) != BLANK
        )
        bias = torch.where(is_special, _MASKED_LOGIT, 0.0)
        self.register_buffer("special_token_bias", bias, persistent=False)

    def forward(self, frames: Tensor, lengths: Tensor) -> SpeechEncoderOutput:
        mask = torch.arange(frames.shape[1], device=frames.device) < lengths[:, None]
        encoder_output: EncoderOutput = self.encoder((frames, mask), mask[:, ::SUBSAMPLING])
        states = encoder_output.states
        # An attention model's CTC head only aligns words, so it does not train the encoder.
        logits = self.ctc(states.detach() if self.head == "attention" else states).float()
        with_positions = replace(
            encoder_output, states=states + compute_positional_encodings(0, states.shape[1], states)
        )
        return SpeechEncoderOutput(
            with_positions, (logits + self.special_token_bias).log_softmax(2)
        )
