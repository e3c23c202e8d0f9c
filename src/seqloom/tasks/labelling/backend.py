"""Label probabilities from one or more trained models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seqloom.backends.torch import map_batches, validate_ensemble
from seqloom.data.batching import IndexArray
from seqloom.tasks.labelling.sentences import Sentences, WordFeatures
from seqloom.tasks.labelling.spec import LabellingSpec
from seqloom.tasks.spec import LoadedModel

Probabilities = NDArray[np.float32]  # [1, labels] for a sentence, or [tokens, labels]

_WORDS_PER_BATCH = 4_000


@dataclass(frozen=True)
class LabellingEnsemble:
    """Averages the probabilities of all the networks of `models`."""

    models: Sequence[LoadedModel[Any]]
    device: torch.device
    threads: int

    def __post_init__(self) -> None:
        validate_ensemble(
            [
                {"labels": model.spec.labels, "word segmentation": model.spec.by_letter}
                for model in self.models
            ]
        )
        for model in self.models:
            model.networks.to(self.device)

    @property
    def spec(self) -> LabellingSpec:
        spec: LabellingSpec = self.models[0].spec
        return spec

    @property
    def offsets(self) -> NDArray[np.float32]:
        networks = [network for model in self.models for network in model.networks]
        offsets = torch.stack([network.get_buffer("offsets") for network in networks])
        return offsets.mean(0).cpu().numpy()

    def compute_probabilities(self, texts: Sequence[str]) -> list[Probabilities]:
        """Return a probability matrix for each of `texts`. A blank text's matrix has no rows."""
        spec = self.spec
        sentences = Sentences.from_texts(texts, per_word=spec.per_word, by_letter=spec.by_letter)
        features = [WordFeatures(sentences, model.spec) for model in self.models]
        starts, lengths = sentences.word_ids.starts, sentences.word_ids.lengths

        def predict_batch(indices: IndexArray) -> list[Probabilities]:
            outputs = []
            for model, model_features in zip(self.models, features, strict=True):
                batch = model_features.create_batch(indices, self.device)
                outputs += [network(batch).softmax(2) for network in model.networks]
            mean = torch.stack(outputs).mean(0).cpu().numpy()
            if not spec.per_word:
                return list(mean)
            bounds = zip(starts[indices].tolist(), lengths[indices].tolist(), strict=True)
            return [
                rows[:length][sentences.is_core[start : start + length]]
                for rows, (start, length) in zip(mean, bounds, strict=True)
            ]

        empty = np.empty((0, len(spec.labels)), np.float32)
        return map_batches(
            predict_batch, lengths - 1, lengths, _WORDS_PER_BATCH, empty, self.device, self.threads
        )
