"""The settings and vocabularies of a caption model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field

from seqloom.config import (
    BeamSearchConfig,
    DecoderConfig,
)
from seqloom.data.tokenizer import Tokenizer
from seqloom.files import Content
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn

    from seqloom.tasks.caption.backbone import Backbone


@dataclass(frozen=True, kw_only=True)
class CaptionConfig(DecoderConfig, BeamSearchConfig):
    backbone: str | None = None
    # The weight of the loss on image regions that no word attends to.
    attention_penalty: Annotated[float, Field(ge=0, le=100)] = 0.0


@dataclass(frozen=True)
class CaptionSpec(ModelSpec[CaptionConfig]):
    backbone: Backbone
    target: Tokenizer

    @classmethod
    def from_directory(
        cls, directory: ModelDirectory, config: CaptionConfig, metadata: Mapping[str, Any]
    ) -> Self:
        from seqloom.tasks.caption.backbone import Backbone

        target = Tokenizer.from_files("target", directory.open_file)
        return cls(config, metadata["columns"], Backbone.from_dict(metadata["backbone"]), target)

    def get_metadata(self) -> dict[str, Any]:
        return {"backbone": self.backbone.to_dict(), "columns": self.columns}

    def serialize_files(self) -> dict[str, Content]:
        return dict(self.target.to_files("target"))

    def build_networks(self) -> nn.ModuleList:
        from torch import nn

        from seqloom.nn.caption import CaptionNetwork

        cell_count, channels = self.backbone.grid**2, self.backbone.channels
        return nn.ModuleList(
            CaptionNetwork(cell_count, channels, self.config.network, len(self.target))
            for _ in range(self.config.networks)
        )
