"""Define the options of `Vectors.bias` and `Vectors.debias`, which docs/bias.md describes."""

from dataclasses import dataclass
from typing import TypedDict, get_args

from seqloom.errors import check_choice, check_range
from seqloom.vectors.bias.geometry import DirectionMethod
from seqloom.vectors.search import validate_count
from seqloom.vectors.word_lists import ListSource


class BiasKeywords(TypedDict, total=False):
    """This type declares the fields of `BiasOptions` as keyword arguments."""

    pairs: ListSource | None
    equalise: ListSource | None
    specific: ListSource | None
    words: ListSource | None
    weat: ListSource | None
    components: int
    direction: DirectionMethod
    classify: bool
    match_case: bool
    top: int
    seed: int


@dataclass(frozen=True, kw_only=True)
class BiasOptions:
    """The options hold the word lists, each a path or its items, and the analysis parameters."""

    pairs: ListSource | None = None
    equalise: ListSource | None = None
    specific: ListSource | None = None
    words: ListSource | None = None
    weat: ListSource | None = None
    components: int = 1
    direction: DirectionMethod = "pca"
    classify: bool = True
    match_case: bool = False
    top: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        validate_count("components", self.components)
        validate_count("top", self.top)
        check_choice("direction", self.direction, get_args(DirectionMethod))
        check_range("seed", self.seed, 0, 2**32 - 1)
