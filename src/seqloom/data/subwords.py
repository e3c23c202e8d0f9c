"""Segment text with SentencePiece. `Tokenizer` assigns the ids."""

import io
from collections.abc import Sequence

import sentencepiece

_WORD_START = "\u2581"
# SentencePiece reads its own word marker as a space. Normalised text never holds U+001F.
_ESCAPED_WORD_START = "\x1f"
_MAX_TRAINING_LINES = 200_000  # more lines barely change the merges


class SubwordModel:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        # Piece 0 is SentencePiece's unknown.
        pieces = self._processor.id_to_piece(list(range(1, len(self._processor))))
        self._text_by_piece: dict[str, str] = {piece: _unescape_piece(piece) for piece in pieces}
        self.pieces = list(self._text_by_piece.values())

    @classmethod
    def train(cls, texts: Sequence[str], vocabulary_size: int) -> SubwordModel:
        sample = [
            _escape_marker(text) for text in texts[:: 1 + len(texts) // _MAX_TRAINING_LINES] if text
        ]
        character_count = len(set().union(*sample))
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(vocabulary_size, character_count + vocabulary_size // 4 + 2),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=1 << 16,
            split_digits=True,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def split(self, text: str) -> list[str]:
        """Return pieces that concatenate to `text`. A word-initial piece starts with a space."""
        pieces: list[str] = []
        for piece in self._processor.encode(_escape_marker(text), out_type=str):
            if piece_text := self._text_by_piece.get(piece):
                pieces.append(piece_text)
            else:  # a run of characters that training did not see
                pieces.extend(_unescape_piece(piece))
        return pieces


def _escape_marker(text: str) -> str:
    return text.replace(_WORD_START, _ESCAPED_WORD_START)


def _unescape_piece(piece: str) -> str:
    return piece.replace(_WORD_START, " ").replace(_ESCAPED_WORD_START, _WORD_START)
