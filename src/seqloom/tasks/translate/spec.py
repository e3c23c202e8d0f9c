"""The settings and vocabularies of a translation model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from seqloom.config import (
    BeamSearchConfig,
    DecoderConfig,
    LayerCount,
    Length,
    LengthRatio,
    SearchConfig,
)
from seqloom.data.tokenizer import END, PAD, UNITS, UNKNOWN, Tokenizer
from seqloom.errors import check_choice
from seqloom.files import Content
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class TranslationConfig(DecoderConfig, BeamSearchConfig):
    source_units: str = "characters"  # one for each joined column, with + between
    max_length: Length = 500  # longer training pairs are skipped
    encoder_layers: LayerCount = 1
    reverse_source: bool = False
    copy: bool = False
    length_ratio: LengthRatio = SearchConfig.length_ratio

    def __post_init__(self) -> None:
        super().__post_init__()
        for units in self.source_units.split("+"):
            check_choice("source_units", units, UNITS)


@dataclass(frozen=True)
class TranslationSpec(ModelSpec[TranslationConfig]):
    source: Tokenizer
    target: Tokenizer

    @classmethod
    def from_directory(
        cls, directory: ModelDirectory, config: TranslationConfig, metadata: Mapping[str, Any]
    ) -> Self:
        source = Tokenizer.from_files("source", directory.open_file)
        target = Tokenizer.from_files("target", directory.open_file)
        column_names = tuple(map(str, metadata.get("column_names", ())))  # format 1 has none
        return cls(config, metadata["columns"], source, target, column_names=column_names)

    def get_metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {"columns": self.columns}
        if self.column_names:
            metadata["column_names"] = list(self.column_names)
        return metadata

    def serialize_files(self) -> dict[str, Content]:
        return {**self.source.to_files("source"), **self.target.to_files("target")}

    def build_networks(self) -> nn.ModuleList:
        import torch

        from seqloom.nn.seq2seq import Seq2Seq

        copy_ids = [self.target.ids.get(symbol, PAD) for symbol in self.source.symbols]
        source_to_target = torch.tensor([PAD, PAD, UNKNOWN, END, *copy_ids])
        return torch.nn.ModuleList(
            Seq2Seq(self.config.network, source_to_target, len(self.target))
            for _ in range(self.config.networks)
        )
