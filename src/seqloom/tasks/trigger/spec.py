"""The settings of a wake word model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field

from seqloom.config import (
    LayerCount,
    TaskConfig,
)
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class TriggerConfig(TaskConfig):
    encoder_layers: LayerCount = 1
    false_alarms: Annotated[float, Field(ge=0.001, le=1_000)] = 0.5  # per hour, at the threshold


@dataclass(frozen=True)
class TriggerSpec(ModelSpec[TriggerConfig]):
    @classmethod
    def from_directory(
        cls, directory: ModelDirectory, config: TriggerConfig, metadata: Mapping[str, Any]
    ) -> Self:
        return cls(config, None)

    def get_metadata(self) -> dict[str, Any]:
        return {}

    def build_networks(self) -> nn.ModuleList:
        from torch import nn

        from seqloom.nn.keyword_spotting import KeywordSpottingNetwork

        return nn.ModuleList([KeywordSpottingNetwork(self.config.network)])
