"""The backend of caption models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from seqloom.backends.torch import TorchBackend
from seqloom.config import SearchConfig
from seqloom.data.batching import IndexArray
from seqloom.inference.generator import PreparedInputs
from seqloom.nn.decoder import EnsembleDecoder
from seqloom.tasks.caption.features import FeatureCache
from seqloom.tasks.caption.spec import CaptionSpec


class CaptionBackend(TorchBackend):
    """Runs caption networks for `Generator`. Its inputs are image paths that are in `features`."""

    def __init__(
        self,
        spec: CaptionSpec,
        networks: Sequence[Any],
        features: FeatureCache,
        device: torch.device,
    ) -> None:
        decoders = [network.decoder for network in networks]
        decoder = EnsembleDecoder(decoders) if len(decoders) > 1 else decoders[0]
        super().__init__(networks, decoder, device)
        self.target, self._networks, self._features = spec.target, networks, features
        numbers = range(1, spec.backbone.grid + 1)
        self._cell_names = [f"{row},{column}" for row in numbers for column in numbers]

    def prepare_inputs(self, inputs: Sequence[str], config: SearchConfig) -> PreparedInputs:
        def encode_batch(indices: IndexArray) -> Any:
            features = self._features[[inputs[index] for index in indices]].to(self.device)
            outputs = [network.encoder(features) for network in self._networks]
            return outputs if len(outputs) > 1 else outputs[0]

        tokens = [self._cell_names] * len(inputs)
        lengths = np.full(len(inputs), len(self._cell_names))
        max_lengths = config.compute_max_lengths(np.zeros_like(lengths))
        return PreparedInputs(tokens, lengths, max_lengths, set(), encode_batch)
