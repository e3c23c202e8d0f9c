"""The settings and vocabularies of a speech model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from seqloom.config import (
    BeamSearchConfig,
    LayerCount,
    LengthRatio,
    SearchConfig,
)
from seqloom.data.tokenizer import Tokenizer
from seqloom.errors import check_choice
from seqloom.files import Content
from seqloom.model_directory import ModelDirectory
from seqloom.tasks.spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class SpeechConfig(BeamSearchConfig):
    head: Literal["ctc", "attention", "joint"] = "ctc"
    encoder_layers: LayerCount = 1
    ctc_weight: Annotated[float, Field(ge=0, le=1)] = 1.0  # in search; attention has the rest
    length_ratio: LengthRatio = SearchConfig.length_ratio

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("For speech, architecture", self.architecture, ("lstm", "gru"))

    def reject_ignored_settings(self) -> None:
        if self.head == "ctc":
            self._require_defaults(
                ["attention", "decoder_layers", "label_smoothing"], "the ctc head"
            )


@dataclass(frozen=True)
class SpeechSpec(ModelSpec[SpeechConfig]):
    target: Tokenizer
    rate: int  # the sample rate that recordings are converted to
    window_seconds: int  # a longer recording is decoded in overlapping windows of this length

    @classmethod
    def from_directory(
        cls, directory: ModelDirectory, config: SpeechConfig, metadata: Mapping[str, Any]
    ) -> Self:
        target = Tokenizer.from_files("target", directory.open_file)
        rate, window_seconds = int(metadata["rate"]), int(metadata["window_seconds"])
        return cls(config, metadata["columns"], target, rate, window_seconds)

    def get_metadata(self) -> dict[str, Any]:
        return {"rate": self.rate, "window_seconds": self.window_seconds, "columns": self.columns}

    def serialize_files(self) -> dict[str, Content]:
        return dict(self.target.to_files("target"))

    def build_networks(self) -> nn.ModuleList:
        from torch import nn

        from seqloom.nn.speech import SpeechNetwork

        return nn.ModuleList([SpeechNetwork(self.config.network, len(self.target))])
