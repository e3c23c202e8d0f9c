"""The backend and the vocabulary of a Hugging Face encoder-decoder."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from seqloom.backends.huggingface import HubModel
from seqloom.backends.torch import TorchBackend
from seqloom.config import SearchConfig
from seqloom.data.batching import IndexArray, PackedSequences
from seqloom.data.text import normalize_text
from seqloom.data.tokenizer import END, SPECIAL_TOKEN_COUNT, UNKNOWN
from seqloom.errors import SeqloomError
from seqloom.inference.generator import PreparedInputs
from seqloom.nn.decoder import EncoderOutput
from seqloom.nn.hub import HubDecoder
from seqloom.tasks.translate.spec import TranslationConfig

_LENGTH_RATIO = 2.5  # a shared vocabulary splits some languages far finer than others
_NO_LIMIT = 1_000_000


class HubVocabulary:
    units = ("subwords",)

    def __init__(self, tokenizer: Any, size: int, forced_first_id: int | None) -> None:
        self._tokenizer, self._size = tokenizer, size
        self._ids = {piece: i for piece, i in tokenizer.get_vocab().items() if i < size}
        self._pieces = {i: piece for piece, i in self._ids.items()}
        # Some tokens begin every output, such as BART's <s> or a language code.
        special_ids = tokenizer(text_target="")["input_ids"]
        leading_ids = (
            [forced_first_id]
            if forced_first_id is not None
            else special_ids[: len(special_ids) - 1]
        )
        self._leading_pieces = [self._pieces[i] for i in leading_ids if i != tokenizer.eos_token_id]

    def __len__(self) -> int:
        return SPECIAL_TOKEN_COUNT + self._size

    def split(self, text: str) -> list[str]:
        """Return the pieces of `text`, or one unknown symbol if they do not decode back to it."""
        ids = self._tokenizer(text_target=text, add_special_tokens=False, verbose=False)
        pieces = self._leading_pieces + [self._pieces.get(i, "") for i in ids["input_ids"]]
        return pieces if self.join(pieces) == text else [f"\0{text}"]

    def encode(self, symbols: Iterable[str]) -> list[int]:
        return [SPECIAL_TOKEN_COUNT + self._ids[s] if s in self._ids else UNKNOWN for s in symbols]

    def decode(self, ids: Iterable[int], unknowns: Iterator[str]) -> list[str]:
        return [self._pieces.get(i - SPECIAL_TOKEN_COUNT, "") for i in ids if i != END]

    def join(self, symbols: Iterable[str]) -> str:
        ids = [self._ids[symbol] for symbol in symbols if symbol in self._ids]
        return normalize_text(self._tokenizer.decode(ids, skip_special_tokens=True))


class HubTranslationBackend(TorchBackend):
    """Runs a Hugging Face encoder-decoder for `Generator`, with `prefix` before each input."""

    def __init__(self, model: HubModel, prefix: str, device: torch.device) -> None:
        self._tokenizer, self._prefix = model.load_component("AutoTokenizer"), prefix
        # The other attention implementations do not return their weights.
        network = model.load_network("AutoModelForSeq2SeqLM", attn_implementation="eager")
        self.network, self._hub_decoder = network, HubDecoder(network.to(device))
        super().__init__([network], self._hub_decoder, device)
        self.target = HubVocabulary(
            self._tokenizer,
            network.get_output_embeddings().out_features,
            network.generation_config.forced_bos_token_id,
        )
        self._max_positions = getattr(network.config, "max_position_embeddings", _NO_LIMIT)
        slack = SearchConfig.length_slack + self._hub_decoder.min_length
        self.config = TranslationConfig(length_ratio=_LENGTH_RATIO, length_slack=slack)

    def prepare_inputs(self, inputs: Sequence[str], config: SearchConfig) -> PreparedInputs:
        tokenizer = self._tokenizer
        # A user's "</s>" is text, not the end of the input.
        id_lists: list[list[int]] = [
            tokenizer(self._prefix + text, split_special_tokens=True, verbose=False)["input_ids"]
            if text
            else []
            for text in inputs
        ]
        ids = PackedSequences.from_lists(id_lists)
        lengths = ids.lengths - 1
        if len(too_long := np.flatnonzero(lengths > self._max_positions)):
            raise SeqloomError(
                f"The input that starts {inputs[too_long[0]][:40]!r} has {lengths[too_long[0]]:,} "
                f"tokens, and this model's limit is {self._max_positions:,}."
            )

        def encode_batch(indices: IndexArray) -> EncoderOutput:
            tokens = torch.as_tensor(ids.pad_rows(indices)[:, :-1], device=self.device)
            mask = np.arange(tokens.shape[1]) < lengths[indices, None]
            return self._hub_decoder.encode_batch(tokens, torch.as_tensor(mask, device=self.device))

        tokens = [
            tokenizer.convert_ids_to_tokens(row[:-1] if tokenizer.eos_token_id in row[-1:] else row)
            for row in id_lists
        ]
        max_lengths = np.minimum(config.compute_max_lengths(lengths), self._max_positions)
        unknown_characters = self._find_unknown_characters(inputs, id_lists)
        return PreparedInputs(tokens, lengths, max_lengths, unknown_characters, encode_batch)

    def _find_unknown_characters(self, texts: Sequence[str], id_lists: list[list[int]]) -> set[str]:
        unknown_id = self._tokenizer.unk_token_id
        pairs = zip(texts, id_lists, strict=True)
        characters = set().union(*(text for text, ids in pairs if unknown_id in ids))
        return {c for c in characters if unknown_id in self._tokenizer(c)["input_ids"]}
