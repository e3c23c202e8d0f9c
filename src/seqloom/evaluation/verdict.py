"""Attribute an incorrect output to the search or to the model."""

import math
from enum import StrEnum

# The relative rounding difference between batched decoding and a teacher-forced pass.
_TOLERANCE = 1e-4


class Verdict(StrEnum):
    """A verdict names the cause of an incorrect output."""

    SEARCH = "search"  # a reference scores higher, and the search did not find it
    MODEL = "model"  # the incorrect output scores higher
    TIE = "tie"
    UNWRITABLE = "unwritable"  # each reference has an out-of-vocabulary symbol
    TOO_LONG = "too_long"  # each in-vocabulary reference exceeds the length cap


def add_tolerance(score: float) -> float:
    """Return the threshold above which a score exceeds `score` by more than rounding error."""
    return score + _TOLERANCE * max(1, abs(score)) if math.isfinite(score) else score


def classify_error(reference_score: float, output_score: float) -> Verdict:
    """Return the verdict for `reference_score` and `output_score`, under the search's objective."""
    if reference_score > add_tolerance(output_score):
        return Verdict.SEARCH
    return Verdict.MODEL if output_score > add_tolerance(reference_score) else Verdict.TIE
