"""The caption network: an encoder of a frozen backbone's features, and a decoder."""

import torch
from torch import Tensor, nn

from seqloom.config import NetworkConfig
from seqloom.nn.decoder import EncoderOutput
from seqloom.nn.layers import Dropout, StoredNamesModule
from seqloom.nn.seq2seq import build_decoder


class ImageEncoder(StoredNamesModule):
    mean: Tensor
    std: Tensor

    def __init__(self, cell_count: int, channels: int, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width

        def create_projection() -> nn.Module:
            return nn.Sequential(Dropout(config.dropout), nn.Linear(channels, width), nn.GELU())

        self.register_buffer("mean", torch.zeros(1 + cell_count, channels))
        self.register_buffer("std", torch.ones(1 + cell_count, 1))
        self.global_projection = create_projection()
        self.cell_projection = None if config.attention == "none" else create_projection()
        self.cell_positions = (
            None
            if self.cell_projection is None
            else nn.Parameter(0.1 * torch.randn(cell_count, width))
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> EncoderOutput:
        """Encode `features` [N, 1 + cells, C]: the global features, then each grid cell's."""
        rows = slice(None if self.cell_projection else 1)
        scaled = (features[:, rows] - self.mean[rows]) / self.std[rows]
        global_state = self.global_projection(scaled[:, :1])
        states = self.norm(
            global_state + self.cell_projection(scaled[:, 1:]) + self.cell_positions
            if self.cell_projection
            else global_state
        )
        mask = torch.ones(states.shape[:2], dtype=torch.bool, device=states.device)
        return EncoderOutput(states, mask, states.mean(1))


class CaptionNetwork(nn.Module):
    def __init__(
        self, cell_count: int, channels: int, config: NetworkConfig, vocabulary_size: int
    ) -> None:
        super().__init__()
        self.encoder = ImageEncoder(cell_count, channels, config)
        self.decoder = build_decoder(vocabulary_size, config)
