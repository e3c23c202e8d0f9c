"""Decode and align the scores of any CTC model. This package does not import torch."""

from seqloom.ctc.beam import Stream
from seqloom.ctc.decoder import Decoder
from seqloom.ctc.language_model import LanguageModel
from seqloom.ctc.options import SearchOptions
from seqloom.ctc.transcript import Transcript, Word
from seqloom.ctc.tuning import Tuning

__all__ = ["Decoder", "LanguageModel", "SearchOptions", "Stream", "Transcript", "Tuning", "Word"]
