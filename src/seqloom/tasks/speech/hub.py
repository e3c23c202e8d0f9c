"""The backend of Hugging Face CTC models."""

from typing import Any

import numpy as np
import torch

from seqloom.audio.recording import Samples
from seqloom.backends.huggingface import HubModel
from seqloom.errors import SeqloomError

_MIN_SECONDS = 0.1  # covers the receptive field of the first convolutions


class HubSpeechBackend:
    window_seconds = 24

    def __init__(self, model: HubModel, device: torch.device) -> None:
        self._extractor: Any = model.load_component("AutoFeatureExtractor")
        tokenizer = model.load_component("AutoTokenizer")
        if not hasattr(model.config, "inputs_to_logits_ratio"):
            raise SeqloomError(
                f"{model.name} does not define inputs_to_logits_ratio, its samples per frame."
            )
        self.network, self.device = model.load_network("AutoModelForCTC").to(device), device
        self.rate: int = self._extractor.sampling_rate
        self.samples_per_frame: int = model.config.inputs_to_logits_ratio
        self.blank: int = tokenizer.pad_token_id
        labels_by_id = {label_id: name for name, label_id in tokenizer.get_vocab().items()}
        self.labels = [
            labels_by_id.get(label_id, "") for label_id in range(model.config.vocab_size)
        ]

    def compute_log_probs(self, samples: Samples) -> np.ndarray:
        """Run one unpadded clip, because padding affects models that have no attention mask."""
        padded = np.pad(samples, (0, max(0, int(_MIN_SECONDS * self.rate) - len(samples))))
        inputs = self._extractor(padded, sampling_rate=self.rate, return_tensors="pt")
        log_probs: np.ndarray = (
            self.network(**inputs.to(self.device)).logits[0].log_softmax(1).cpu().numpy()
        )
        return log_probs
