"""The settings that tasks share, their validation, and their TOML serialisation.

A field's name is public: it is the keyword of `train`, the flag, and the key in config.json.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from seqloom.data.text import decode_text, read_bytes
from seqloom.errors import SeqloomError, UnsupportedOptionError
from seqloom.files import StrPath
from seqloom.limits import MAX_BEAM, MAX_LINE_CHARACTERS

type Width = Annotated[int, Field(ge=4, le=4_096)]
type LayerCount = Annotated[int, Field(ge=1, le=24)]
type NetworkCount = Annotated[int, Field(ge=1, le=16)]
type Rate = Annotated[float, Field(ge=0, le=0.9)]
type Count = Annotated[int, Field(ge=1, le=1_000_000)]
type Length = Annotated[int, Field(ge=1, le=MAX_LINE_CHARACTERS)]
type LengthRatio = Annotated[float, Field(ge=0, le=MAX_LINE_CHARACTERS)]

_TOML_SECTIONS = {
    "text": "source_units target_units subwords max_length",
    "network": "architecture attention width embedding_width encoder_layers decoder_layers "
    "networks heads common_tokens reverse_source copy spelling_width tune_vectors backbone "
    "attention_penalty head dropout",
    "search": "beam alpha ctc_weight length_ratio length_slack false_alarms",
}
_DEFAULT_TOML_SECTION = "training"


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The hyperparameters of `seqloom.nn` modules. A task sets the fields its config declares."""

    architecture: str = "lstm"
    attention: str = "multiplicative"
    width: int = 128
    embedding_width: int | None = None  # by default, the width
    encoder_layers: int = 1
    decoder_layers: int = 1
    networks: int = 1  # trained side by side, and used as an ensemble
    heads: int = 4
    common_tokens: int = 0  # in the softmax's first level; 0 for one level
    reverse_source: bool = False
    copy: bool = False
    spelling_width: int = 0  # filters over a word's letters; 0 for none
    head: str = "ctc"  # of a speech network
    dropout: float = 0.0

    def validate(self) -> None:
        """Raise if the fields contradict each other."""
        if self.width % 2:
            raise SeqloomError(f"width must be even, not {self.width}.")
        if self.copy and self.attention == "none":
            raise SeqloomError("Copying from the source needs attention.")
        if self.architecture == "transformer":
            if self.attention != "multiplicative" or self.embedding_width not in (None, self.width):
                raise SeqloomError("attention and embedding_width are for lstm and gru models.")
            if self.width % self.heads:
                raise SeqloomError(f"width {self.width} does not divide into {self.heads} heads.")


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The search parameters. A task sets the fields that its config class declares."""

    beam: int = 5
    alpha: float = 0.7
    length_ratio: float = 2.0
    length_slack: int = 10

    def compute_max_lengths(self, input_lengths: NDArray[np.int64]) -> NDArray[np.int64]:
        """Allow `length_ratio` output tokens for each input token, and `length_slack` more."""
        scaled = np.minimum(np.ceil(self.length_ratio * input_lengths), MAX_LINE_CHARACTERS)
        return np.asarray(scaled + self.length_slack, np.int64)


@dataclass(frozen=True, kw_only=True)
class Config:
    """Settings whose types and ranges are checked against their annotations."""

    def __post_init__(self) -> None:
        for name, adapter in _create_adapters(cast(Any, type(self))).items():
            value = getattr(self, name)
            if isinstance(value, np.generic):  # as from a sweep over np.linspace
                object.__setattr__(self, name, value := value.item())
            try:
                adapter.validate_python(value)
            except ValidationError as error:
                reason = error.errors()[0]["msg"].replace("Input should", "must")
                raise SeqloomError(f"{name} {reason}, not {value!r}.") from error

    @classmethod
    def get_names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        if unknown_names := sorted(values.keys() - set(cls.get_names())):
            raise SeqloomError(
                f"There is no setting {unknown_names[0]!r}. There are {', '.join(cls.get_names())}."
            )
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.get_names()}

    def update(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with `changes` applied."""
        return self.from_dict(self.to_dict() | dict(changes))


@dataclass(frozen=True, kw_only=True)
class TaskConfig(Config):
    """The settings of every task. Each task has a subclass."""

    width: Width = NetworkConfig.width
    dropout: Rate = 0.0
    minutes: Annotated[float, Field(ge=0.001, le=1_000_000)] | None = None
    epochs: Count | None = None
    most_epochs: Count = 400  # a run with `minutes` ends after these
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    batch_tokens: Count = 800
    learning_rate: Annotated[float, Field(ge=1e-7, le=1)] = 0.004
    weight_decay: Annotated[float, Field(ge=0, le=10)] = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.network.validate()

    @property
    def network(self) -> NetworkConfig:
        return NetworkConfig(**self._select_fields(NetworkConfig))

    @property
    def search(self) -> SearchConfig:
        return SearchConfig(**self._select_fields(SearchConfig))

    def reject_ignored_settings(self) -> None:
        """Raise if a non-default setting has no effect in this configuration."""

    def to_toml(self) -> str:
        import tomli_w

        section_by_name = {n: key for key, names in _TOML_SECTIONS.items() for n in names.split()}
        sections: dict[str, dict[str, Any]] = {}
        for name, value in self.to_dict().items():
            if value is not None:
                section = section_by_name.get(name, _DEFAULT_TOML_SECTION)
                sections.setdefault(section, {})[name] = value
        return tomli_w.dumps(sections)

    def _require_defaults(self, names: list[str], subject: str) -> None:
        if changed := [name for name in names if getattr(self, name) != getattr(type(self), name)]:
            raise UnsupportedOptionError(changed, subject)

    def _select_fields(self, dataclass_type: type[Any]) -> dict[str, Any]:
        names = {field.name for field in fields(dataclass_type)}
        return {name: value for name, value in vars(self).items() if name in names}


@dataclass(frozen=True, kw_only=True)
class GenerationConfig(TaskConfig):
    """The settings of the tasks that generate text."""

    architecture: Literal["lstm", "gru", "transformer"] = "lstm"
    decoder_layers: LayerCount = 1
    target_units: Literal["characters", "symbols", "subwords"] = "characters"
    subwords: Annotated[int, Field(ge=10, le=100_000)] = 3_000
    label_smoothing: Rate = 0.1
    length_slack: Length = SearchConfig.length_slack


@dataclass(frozen=True, kw_only=True)
class DecoderConfig(GenerationConfig):
    """The settings of the tasks whose only output layer is an autoregressive decoder."""

    networks: NetworkCount = 1
    embedding_width: Width | None = None
    heads: Annotated[int, Field(ge=1, le=64)] = NetworkConfig.heads
    common_tokens: Annotated[int, Field(ge=0, le=1_000_000)] = 0

    def reject_ignored_settings(self) -> None:
        if self.architecture != "transformer":
            self._require_defaults(["heads"], f"{self.architecture} networks")


@dataclass(frozen=True, kw_only=True)
class BeamSearchConfig(GenerationConfig):
    """The settings of the tasks that attend to an input and search for its best output."""

    attention: Literal["multiplicative", "additive", "none"] = "multiplicative"
    beam: Annotated[int, Field(ge=1, le=MAX_BEAM)] = SearchConfig.beam
    alpha: Annotated[float, Field(ge=0, le=3)] = SearchConfig.alpha


def read_settings(path: StrPath) -> dict[str, Any]:
    """Return the settings in a TOML file by name. Its section headings are ignored."""
    try:
        document = tomllib.loads(decode_text(read_bytes(path), path, None))
    except tomllib.TOMLDecodeError as error:
        raise SeqloomError(f"{path} is not valid TOML: {error}.") from error
    except RecursionError as error:
        raise SeqloomError(f"{path} is nested too deeply for a file of settings.") from error
    settings: dict[str, Any] = {}
    for key, value in document.items():
        settings |= value if isinstance(value, dict) else {key: value}
    for name, value in settings.items():
        if isinstance(value, dict | list):
            raise SeqloomError(f"{path}: {name} must be one value, not a nested table or array.")
    return settings


@cache
def _create_adapters(config_type: Any) -> dict[str, TypeAdapter[Any]]:
    strict = ConfigDict(strict=True, allow_inf_nan=False)
    return {
        field.name: TypeAdapter(cast(Any, field.type), config=strict)
        for field in fields(config_type)
    }
