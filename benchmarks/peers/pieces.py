"""Segment Multi30k into 4,000 SentencePiece subwords per language, for the peers."""

from collections import Counter
from functools import cache
from pathlib import Path

import sentencepiece

from benchmarks.harness import WORK_DIRECTORY, get_data_path, read_lines, write_lines

VOCABULARY_SIZE = 4_000


class SubwordCorpus:
    def __init__(self, language: str) -> None:
        self.language, self.directory = language, WORK_DIRECTORY / "pieces"
        self.model = self.directory / f"{language}.model"
        if not self.model.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(read_lines(get_data_path(f"multi30k/train.{language}.gz"))),
                model_prefix=self.directory / language,
                vocab_size=VOCABULARY_SIZE,
                model_type="bpe",
                character_coverage=1.0,
                minloglevel=2,
            )
        self.processor = sentencepiece.SentencePieceProcessor(str(self.model))

    def encode_split(self, split: str) -> list[list[str]]:
        texts = read_lines(get_data_path(f"multi30k/{split}.{self.language}.gz"))
        return self.processor.encode(texts, out_type=str)

    def write_split(self, split: str) -> Path:
        return write_lines(
            self.directory / f"{split}.{self.language}", map(" ".join, self.encode_split(split))
        )

    def count_pieces(self) -> list[tuple[str, int]]:
        """Return each piece with its count plus one, excluding the three special tokens."""
        counts = Counter(piece for sentence in self.encode_split("train") for piece in sentence)
        tokens = self.processor.id_to_piece(list(range(3, VOCABULARY_SIZE)))
        return sorted(((piece, counts[piece] + 1) for piece in tokens), key=lambda pair: -pair[1])

    def detokenize_lines(self, lines: list[str]) -> list[str]:
        return self.processor.decode([line.split() or [""] for line in lines])


load_subword_corpus = cache(SubwordCorpus)
