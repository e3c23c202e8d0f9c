"""The settings and vocabularies of a language model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from seqloom.config import (
    DecoderConfig,
)
from seqloom.data.tokenizer import Tokenizer
from seqloom.files import Content
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class LanguageModelConfig(DecoderConfig):
    """Holds a language model's settings, which are those of a decoder."""


@dataclass(frozen=True)
class LanguageModelSpec(ModelSpec[LanguageModelConfig]):
    target: Tokenizer
    unknown_log_prob: float  # the score of a symbol that training never saw

    @classmethod
    def from_directory(
        cls, directory: ModelDirectory, config: LanguageModelConfig, metadata: Mapping[str, Any]
    ) -> Self:
        target = Tokenizer.from_files("target", directory.open_file)
        return cls(config, metadata["columns"], target, float(metadata["unknown_log_prob"]))

    def get_metadata(self) -> dict[str, Any]:
        return {"unknown_log_prob": self.unknown_log_prob, "columns": self.columns}

    def serialize_files(self) -> dict[str, Content]:
        return dict(self.target.to_files("target"))

    def build_networks(self) -> nn.ModuleList:
        from torch import nn

        from seqloom.nn.seq2seq import build_decoder

        return nn.ModuleList(
            build_decoder(len(self.target), self.config.network, has_source=False)
            for _ in range(self.config.networks)
        )
