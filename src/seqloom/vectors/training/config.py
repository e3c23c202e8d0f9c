"""Define the settings of vector training, and derive their defaults from the corpus size."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, get_args

from pydantic import Field

from seqloom.config import Config
from seqloom.errors import UnsupportedOptionError

Method = Literal["skipgram", "cbow", "glove", "ppmi", "nnlm"]
Loss = Literal["negative", "hierarchical", "softmax"]
PunctuationMode = Literal["keep", "split", "drop"]

_ALL_METHODS = get_args(Method)
_WORD2VEC = ("skipgram", "cbow")
# The keys of metadata["settings"] in a native file, each with the methods that it affects.
_METHODS_BY_SETTING = {
    "method": _ALL_METHODS,
    "loss": _WORD2VEC,
    "dim": _ALL_METHODS,
    "window": _ALL_METHODS,
    "negative": _WORD2VEC,
    "smoothing": (*_WORD2VEC, "ppmi"),
    "sample": (*_WORD2VEC, "glove", "ppmi"),
    "min_count": _ALL_METHODS,
    "max_words": _ALL_METHODS,
    "epochs": (*_WORD2VEC, "glove", "nnlm"),
    "learning_rate": (*_WORD2VEC, "glove", "nnlm"),
    "seed": _ALL_METHODS,
    "x_max": ("glove",),
    "shift": ("ppmi",),
    "hidden": ("nnlm",),
    "lowercase": _ALL_METHODS,
    "punctuation": _ALL_METHODS,
    "phrases": _ALL_METHODS,
    "phrase_threshold": _ALL_METHODS,
    "memory": _ALL_METHODS,
}
_DEFAULT_SOFTMAX_WORDS = 10_000


class VectorKeywords(TypedDict, total=False):
    """This type declares the fields of `VectorConfig` as keywords. None selects the default."""

    method: Method | None
    loss: Loss | None
    dim: int | None
    window: int | None
    negative: int | None
    smoothing: float | None
    sample: float | None
    min_count: int | None
    max_words: int | None
    epochs: int | None
    learning_rate: float | None
    seed: int | None
    x_max: float | None
    shift: float | None
    hidden: int | None
    lowercase: bool | None
    punctuation: PunctuationMode | None
    phrases: int | None
    phrase_threshold: float | None
    memory: int | None


@dataclass(frozen=True, kw_only=True)
class VectorConfig(Config):
    """A config holds the settings of one run, which docs/vector-training.md describes.

    `resolve_config` replaces the defaults that depend on the method or the corpus.
    """

    method: Method = "skipgram"
    loss: Loss = "negative"
    dim: Annotated[int, Field(ge=1, le=4_096)] = 100
    window: Annotated[int, Field(ge=1, le=1_000)] = 5
    negative: Annotated[int, Field(ge=1, le=1_000)] = 5
    smoothing: Annotated[float, Field(ge=-1, le=1)] = 0.75
    sample: Annotated[float, Field(ge=0, le=1)] = 0.0
    min_count: Annotated[int, Field(ge=1, le=1_000_000_000)] = 5
    max_words: Annotated[int, Field(ge=2, le=1_000_000_000)] | None = None
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 5
    learning_rate: Annotated[float, Field(ge=1e-7, le=100)] = 0.025
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    x_max: Annotated[float, Field(ge=1, le=1_000_000)] = 100.0
    shift: Annotated[float, Field(ge=1, le=1_000)] = 1.0
    hidden: Annotated[int, Field(ge=1, le=4_096)] = 128
    lowercase: bool = False
    punctuation: PunctuationMode = "keep"
    phrases: Annotated[int, Field(ge=0, le=4)] = 0
    phrase_threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    memory: Annotated[int, Field(ge=1, le=100_000_000)] = 1_024  # megabytes

    @property
    def has_full_softmax(self) -> bool:
        return self.method == "nnlm" or (self.method in _WORD2VEC and self.loss == "softmax")

    @property
    def memory_bytes(self) -> int:
        return self.memory << 20

    def uses_setting(self, name: str) -> bool:
        if name in ("negative", "smoothing") and self.method in _WORD2VEC:
            return self.loss == "negative"
        return self.method in _METHODS_BY_SETTING[name]

    def get_used_settings(self) -> dict[str, Any]:
        """Return the settings that affect the method, as a native file stores them."""
        return {key: getattr(self, key) for key in _METHODS_BY_SETTING if self.uses_setting(key)}

    def format_method(self) -> str:
        if self.uses_setting("loss"):
            return f"{self.method} with --loss {self.loss}"
        return self.method

    def reject_ignored_options(self, names: Collection[str]) -> None:
        """Raise `UnsupportedOptionError` if one of the settings in `names` would have no effect."""
        if ignored_names := [name for name in names if not self.uses_setting(name)]:
            raise UnsupportedOptionError(ignored_names, self.format_method())
        if "phrase_threshold" in names and not self.phrases:
            raise UnsupportedOptionError(["phrase_threshold"], "training without --phrases")


def resolve_config(
    overrides: Mapping[str, Any],
    token_count: int = 0,
    word_count: int = 0,
    previous_token_count: int = 0,
) -> VectorConfig:
    """Return `overrides`, completed with defaults for `token_count` tokens and `word_count` words.

    `previous_token_count` reduces the epochs of continued training, so that a small new corpus does
    not overwrite the vectors trained on the previous corpus.
    """
    requested, total_tokens = VectorConfig.from_dict(overrides), token_count + previous_token_count
    defaults: dict[str, Any] = {
        "min_count": _select_min_count(token_count),
        # In a small vocabulary every word is frequent, so subsample only those above the mean.
        "sample": max(1e-4, 1 / max(1, word_count)),
        "epochs": _compute_epochs(total_tokens, 20_000_000, 5, 50),
    }
    if requested.has_full_softmax:
        defaults |= {"max_words": _DEFAULT_SOFTMAX_WORDS, "learning_rate": 0.01}
        defaults |= {"epochs": _compute_epochs(total_tokens, 2_000_000, 1, 20)}
    elif requested.method == "cbow":
        defaults |= {"learning_rate": 0.05}
    elif requested.method == "glove":
        defaults |= {"window": 10, "learning_rate": 0.25}
        defaults |= {"epochs": _compute_epochs(total_tokens, 100_000_000, 10, 50)}
    if requested.method == "nnlm":
        defaults |= {"window": 4, "sample": 0.0}
    return requested.update({name: defaults[name] for name in defaults.keys() - overrides.keys()})


def _select_min_count(token_count: int) -> int:
    for max_tokens, min_count in [(10_000, 1), (100_000, 2), (1_000_000, 3)]:
        if token_count < max_tokens:
            return min_count
    return 5


def _compute_epochs(token_count: int, target_tokens: int, min_epochs: int, max_epochs: int) -> int:
    """Return the epochs needed to read `target_tokens`, clipped to [`min_epochs`, `max_epochs`]."""
    return min(max_epochs, max(min_epochs, math.ceil(target_tokens / max(1, token_count))))
