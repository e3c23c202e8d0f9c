"""Score outputs against references, in percent. This package does not import torch."""

from seqloom.metrics.base import Metric, Score
from seqloom.metrics.bleu import Bleu
from seqloom.metrics.chrf import ChrF
from seqloom.metrics.cider import CiderD
from seqloom.metrics.matching import Cer, ErrorRate, ExactMatch, RougeL, Wer

__all__ = [
    "Bleu",
    "Cer",
    "ChrF",
    "CiderD",
    "ErrorRate",
    "ExactMatch",
    "Metric",
    "RougeL",
    "Score",
    "Wer",
]
