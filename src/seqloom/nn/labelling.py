"""Networks that label a sentence, or each of its words."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqloom.config import NetworkConfig
from seqloom.data.tokenizer import PAD
from seqloom.data.words import WORD_SHAPE_COUNT
from seqloom.nn.layers import Dropout, Embedding, StoredNamesModule
from seqloom.nn.seq2seq import RecurrentEncoder

_LETTER_WIDTH, _KERNEL_SIZE = 24, 4
_LEARNED_GAIN = 0.7  # low, because per-word vectors overfit fastest


class WordBatch(NamedTuple):
    """Holds a batch of sentences, with the features of each of its W distinct words once."""

    word_indices: Tensor  # [N, S], into W
    mask: Tensor  # [N, S]
    ids: Tensor  # [W], of the learned vector; PAD for a word that has only its pretrained one
    vectors: Tensor | None  # [W, D], pretrained; zero for a word that has none
    letters: Tensor  # [W, L]
    shapes: Tensor  # [W]


class LabellingSizes(NamedTuple):
    word_count: int
    letter_count: int
    vector_width: int  # 0 with no pretrained vectors
    label_count: int


class WordEmbedding(StoredNamesModule):
    """Sums a projected pretrained vector, a learned vector and spelling features.

    Pretrained vectors are inputs, so they also cover words that are absent from the training data.
    Fine-tuning them adds a learned vector for their words.
    """

    def __init__(self, sizes: LabellingSizes, config: NetworkConfig) -> None:
        super().__init__()
        width = config.width
        self.learned_embedding = Embedding(sizes.word_count, width, 0.0, _LEARNED_GAIN)
        self.project = nn.Linear(sizes.vector_width, width) if sizes.vector_width else None
        if self.project:
            nn.init.zeros_(self.learned_embedding.weight)
        self.spelling = None
        if config.spelling_width:
            self.spelling = _SpellingEncoder(sizes.letter_count, config.spelling_width, width)
        self.dropout = Dropout(config.dropout)
        self.word_dropout = Dropout(config.dropout / 2)

    def forward(self, words: WordBatch) -> Tensor:
        """Return the embeddings [N, S, D]."""
        # Dropping whole word vectors simulates out-of-vocabulary words.
        keep_mask = self.word_dropout(
            words.ids.new_ones(words.ids.shape[0], 1, dtype=torch.float32)
        )
        table = self.learned_embedding(words.ids) * (words.ids != PAD)[:, None]
        if self.project:
            table = table + self.project(self.dropout(words.vectors))
        table = table * keep_mask
        if self.spelling:
            table = table + self.spelling(words.letters, words.shapes)
        embedded: Tensor = self.dropout(nn.functional.embedding(words.word_indices, table))
        return embedded


class _SpellingEncoder(nn.Module):
    """Encodes a word by a convolution over its letters (Ma and Hovy 2016) and by its casing."""

    def __init__(self, letter_count: int, filter_count: int, width: int) -> None:
        super().__init__()
        self.letters = Embedding(letter_count, _LETTER_WIDTH, 0.0, gain=6)
        self.filters = nn.Linear(_KERNEL_SIZE * _LETTER_WIDTH, filter_count)
        self.project = nn.Linear(filter_count, width)
        self.shapes = Embedding(WORD_SHAPE_COUNT, width, 0.0)

    def forward(self, letters: Tensor, shapes: Tensor) -> Tensor:
        # Only windows that start on a letter are run, so padding costs nothing.
        words, starts = (letters != PAD).nonzero().unbind(1)
        padded = nn.functional.pad(letters, (1, _KERNEL_SIZE))
        offsets = torch.arange(_KERNEL_SIZE, device=letters.device)
        windows = padded[words[:, None], starts[:, None] + offsets]
        activations = self.filters(self.letters(windows).flatten(1))
        pooled = activations.new_zeros(letters.shape[0], activations.shape[1])
        pooled = pooled.scatter_reduce(
            0, words[:, None].expand_as(activations), activations, "amax"
        )
        features: Tensor = self.project(pooled) + self.shapes(shapes)
        return features


class LabellingNetwork(nn.Module):
    """Computes logits [N, 1, labels] for sentences, or [N, S, labels] for their words."""

    offsets: Tensor

    def __init__(self, sizes: LabellingSizes, config: NetworkConfig, *, per_word: bool) -> None:
        super().__init__()
        self.per_word, self.is_mean = per_word, config.architecture == "mean"
        embedding = WordEmbedding(sizes, config)
        self.encoder = embedding if self.is_mean else RecurrentEncoder(embedding, config)
        self.dropout = Dropout(0.0 if self.is_mean else config.dropout)
        pooling_count = 1 if per_word or self.is_mean else 2
        self.output = nn.Linear(pooling_count * config.width, sizes.label_count)
        # Added to the log-probabilities when labels are chosen; set on validation data.
        self.register_buffer("offsets", torch.zeros(sizes.label_count))

    def forward(self, words: WordBatch) -> Tensor:
        states = self.encoder(words) if self.is_mean else self.encoder(words, words.mask).states
        if not self.per_word:
            mask = words.mask[:, :, None]
            pooled = [(states * mask).sum(1) / mask.sum(1)]
            if not self.is_mean:
                pooled.append(states.masked_fill(~mask, -torch.inf).max(1).values)
            states = torch.cat(pooled, 1)[:, None]
        logits: Tensor = self.output(self.dropout(states))
        return logits.float()
