"""Initializes the embeddings of a text generator from word vectors."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from seqloom.config import NetworkConfig
from seqloom.data.batching import IndexArray, PackedSequences
from seqloom.data.tokenizer import SPECIAL_TOKEN_COUNT, Tokenizer
from seqloom.errors import SeqloomError

if TYPE_CHECKING:
    from seqloom.vectors import Vectors

logger = logging.getLogger(__name__)

_MIN_RELATIVE_COVERAGE = 0.7  # a side with less is in another language, and matches by accident
_MIN_DISTINCTIVE_WORD_LENGTH = 4  # shorter words occur in any language


class EmbeddingInitializer(NamedTuple):
    """Holds the initial values of some rows of an embedding."""

    ids: IndexArray
    values: NDArray[np.float32]  # [ids, D], with variance 1; D is at most the embedding's width

    @torch.no_grad()
    def initialize_embedding(self, owner: nn.Module) -> None:
        """Overwrite the rows in `owner.embedding`, at the scale of its random values."""
        weight = owner.get_parameter("embedding.weight")
        weight[self.ids, : self.values.shape[1]] = weight.std() * torch.from_numpy(self.values)


class _VectorMatch(NamedTuple):
    """Holds the ids of the tokens that have a word vector."""

    token_ids: IndexArray
    vector_indices: IndexArray
    coverage: float  # their fraction of the occurrences of distinctive words


def create_embedding_initializers(
    vectors: Vectors, sides: Mapping[str, tuple[Tokenizer, PackedSequences]], network: NetworkConfig
) -> dict[str, EmbeddingInitializer]:
    """Return an initializer for each of `sides` that is in the language of `vectors`, by name."""
    matches = {name: _match_tokens(vectors, *side) for name, side in sides.items()}
    max_coverage = max(match.coverage for match in matches.values())
    if not max_coverage:
        raise SeqloomError(
            "No unit of this model is a word of --vectors. They serve a model of subwords or of "
            "space-separated symbols, in the language of the vectors."
        )
    initializers, width = {}, network.embedding_width or network.width
    for name, (token_ids, vector_indices, coverage) in matches.items():
        if coverage >= _MIN_RELATIVE_COVERAGE * max_coverage:
            values = _project_principal_components(vectors.get_unit_rows(vector_indices), width)
            initializers[name] = EmbeddingInitializer(token_ids, values)
            logger.info(f"Vectors: they start {len(token_ids):,} of the {name}'s embeddings.")
    return initializers


def _match_tokens(vectors: Vectors, tokenizer: Tokenizer, texts: PackedSequences) -> _VectorMatch:
    is_spaced = tokenizer.subwords is None and "symbols" in tokenizer.units
    words = [s.strip() if is_spaced or s.startswith(" ") else "" for s in tokenizer.symbols]
    vector_indices = np.where(list(map(bool, words)), vectors.rows(words, any_case=True), -1)
    counts = np.bincount(texts.ids, minlength=len(tokenizer))[SPECIAL_TOKEN_COUNT:]
    is_distinctive = np.array(list(map(len, words))) >= _MIN_DISTINCTIVE_WORD_LENGTH
    if counts[is_distinctive].any():
        counts = np.where(is_distinctive, counts, 0)
    matched = np.flatnonzero(vector_indices >= 0)
    coverage = counts[matched].sum() / counts.sum()
    return _VectorMatch(SPECIAL_TOKEN_COUNT + matched, vector_indices[matched], coverage)


def _project_principal_components(matrix: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    """Project `matrix` [N, D] on at most `width` principal components, and scale to variance 1."""
    centered = matrix - matrix.mean(0)
    directions = np.linalg.svd(centered, full_matrices=False).Vh[:width]
    values: NDArray[np.float32] = centered @ directions.T
    return values / (values.std() or 1)
