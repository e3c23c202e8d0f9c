"""Define and validate the options of prefix beam search."""

import math
from dataclasses import dataclass
from typing import TypedDict

from seqloom.errors import UnsupportedOptionError, check_range
from seqloom.limits import MAX_BEAM

WEIGHT_RANGES = {
    "lm_weight": (0, 20),
    "word_bonus": (-50, 50),
    "spelling_cost": (0, 50),
    "hotword_weight": (0, 50),
}


class SearchKeywords(TypedDict, total=False):
    """Declare the fields of `SearchOptions` as keyword arguments."""

    beam: int
    lm_weight: float
    word_bonus: float
    spelling_cost: float
    hotword_weight: float
    label_margin: float | None
    beam_margin: float | None


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """Hold the search options. Weights and margins are in natural-log units.

    Attributes:
        beam: The beam width. With no language model or hotwords, 1 is best-path decoding.
        lm_weight: The weight of the language model's log-probability.
        word_bonus: The score added for each word, with a language model.
        spelling_cost: The language model's penalty for each letter of an out-of-vocabulary word.
        hotword_weight: The score added for each letter of a hotword.
        label_margin: In each frame, skip the labels that score more than this margin below the
            best label. By default 5; with a language model or n-best lists, 10.
        beam_margin: Drop the prefixes that score more than this margin below the best prefix. By
            default 8; with a language model or n-best lists, 12.
    """

    beam: int = 100
    lm_weight: float = 0.5
    word_bonus: float = 1.0
    spelling_cost: float = 1.0
    hotword_weight: float = 1.0
    label_margin: float | None = None
    beam_margin: float | None = None

    def __post_init__(self) -> None:
        check_range("beam", self.beam, 1, MAX_BEAM)
        if self.label_margin is not None:
            check_range("label_margin", self.label_margin, 0, math.inf)
        if self.beam_margin is not None:
            check_range("beam_margin", self.beam_margin, 1, math.inf)
        for name, limits in WEIGHT_RANGES.items():
            check_range(name, getattr(self, name), *limits)

    def validate_weights(self, *, has_lm: bool, has_hotwords: bool) -> None:
        """Raise if a weight differs from its default but would have no effect."""
        for is_used, flag, names in (
            (has_lm, "--lm", ("lm_weight", "word_bonus", "spelling_cost")),
            (has_hotwords, "--hotwords", ("hotword_weight",)),
        ):
            changed = [name for name in names if getattr(self, name) != getattr(type(self), name)]
            if changed and not is_used:
                raise UnsupportedOptionError(changed, f"a decoder without {flag}")
