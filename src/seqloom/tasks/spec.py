"""The description of a model, without its weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from seqloom.config import TaskConfig
from seqloom.files import Content
from seqloom.model_directory import ModelDirectory

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class ModelSpec[ConfigType: TaskConfig](ABC):
    """A model's settings and vocabularies.

    Attributes:
        config: The task's settings.
        columns: The value of --columns in training, if it was set.
        column_names: Without `columns`, the header names of the selected columns, if any.
    """

    config: ConfigType
    columns: str | None
    column_names: tuple[str, ...] = field(default=(), kw_only=True)

    @classmethod
    @abstractmethod
    def from_directory(
        cls, directory: ModelDirectory, config: ConfigType, metadata: Mapping[str, Any]
    ) -> Self:
        """Read the spec from `directory`. `metadata` is the content of its config.json."""

    @abstractmethod
    def build_networks(self) -> nn.ModuleList:
        """Return the model's networks with random weights."""

    @abstractmethod
    def get_metadata(self) -> dict[str, Any]:
        """Return the task-specific entries of config.json, which `from_directory` reads."""

    def serialize_files(self) -> dict[str, Content]:
        """Return the contents of the task-specific files, by file name."""
        return {}


@dataclass(frozen=True)
class LoadedModel[SpecType: ModelSpec[Any]]:
    """The content of a model directory."""

    spec: SpecType
    networks: nn.ModuleList
