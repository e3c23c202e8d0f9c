"""The settings and vocabularies of a classifier or a tagger."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from seqloom.config import (
    LayerCount,
    NetworkCount,
    Rate,
    TaskConfig,
)
from seqloom.data.hashed_vocabulary import HashedVocabulary
from seqloom.data.tokenizer import Tokenizer
from seqloom.errors import SeqloomError
from seqloom.files import Content, get_committed_path
from seqloom.model_directory import LABELS, VECTORS, WORDS, ModelDirectory
from seqloom.tasks.spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn

    from seqloom.vectors import Vectors

FILE_NAMES = (WORDS, "letters.json", LABELS, VECTORS)


@dataclass(frozen=True, kw_only=True)
class LabellingConfig(TaskConfig):
    labels_each_token: ClassVar[bool]

    encoder_layers: LayerCount = 1
    networks: NetworkCount = 1
    spelling_width: Annotated[int, Field(ge=0, le=4_096)] = 0
    tune_vectors: bool = False
    label_smoothing: Rate = 0.1


@dataclass(frozen=True, kw_only=True)
class ClassificationConfig(LabellingConfig):
    labels_each_token = False

    architecture: Literal["lstm", "gru", "mean"] = "lstm"

    def reject_ignored_settings(self) -> None:
        if self.architecture == "mean":
            self._require_defaults(["encoder_layers"], "the mean architecture")


@dataclass(frozen=True, kw_only=True)
class TaggingConfig(LabellingConfig):
    labels_each_token = True

    architecture: Literal["lstm", "gru"] = "lstm"


@dataclass(frozen=True)
class LabellingSpec(ModelSpec[LabellingConfig]):
    words: HashedVocabulary  # the lower-case words that have a learnt vector
    letters: Tokenizer
    labels: list[str]
    vectors: Vectors | None  # the whole table, including words that training never saw
    by_letter: bool  # how `split_words` treats scripts that have no spaces

    @classmethod
    def from_directory(
        cls, directory: ModelDirectory, config: LabellingConfig, metadata: Mapping[str, Any]
    ) -> Self:
        with directory.open_file(WORDS) as content:
            words = HashedVocabulary.from_json(content)
        with directory.open_file(LABELS) as content:
            labels = json.loads(content)
            if not all(isinstance(label, str) for label in labels):
                raise TypeError("labels must be strings")
        letters = Tokenizer.from_files("letters", directory.open_file)
        vectors = _load_vectors(directory) if metadata["has_vectors"] else None
        return cls(
            config, metadata["columns"], words, letters, labels, vectors, metadata["by_letter"]
        )

    @property
    def per_word(self) -> bool:
        return self.config.labels_each_token

    def get_metadata(self) -> dict[str, Any]:
        return {
            "columns": self.columns,
            "has_vectors": bool(self.vectors),
            "by_letter": self.by_letter,
        }

    def serialize_files(self) -> dict[str, Content]:
        files: dict[str, Content] = {
            WORDS: self.words.to_json(),
            **self.letters.to_files("letters"),
            LABELS: json.dumps(self.labels, ensure_ascii=False).encode(),
        }
        if self.vectors:
            files[VECTORS] = partial(self.vectors.write_native, extras=False)
        return files

    def build_networks(self) -> nn.ModuleList:
        from torch import nn

        from seqloom.nn.labelling import LabellingNetwork, LabellingSizes

        vector_width = self.vectors.dim if self.vectors else 0
        sizes = LabellingSizes(len(self.words), len(self.letters), vector_width, len(self.labels))
        return nn.ModuleList(
            LabellingNetwork(sizes, self.config.network, per_word=self.per_word)
            for _ in range(self.config.networks)
        )


def _load_vectors(directory: ModelDirectory) -> Vectors:
    """Memory-map the vectors unverified. `WordFeatures.create_batch` verifies each row read."""
    from seqloom.vectors import Vectors

    with directory.report_damage(VECTORS):
        try:
            return Vectors.load(get_committed_path(directory.path, VECTORS))
        except SeqloomError as error:  # its advice, such as --encoding, is for the user's own files
            raise ValueError("it is missing or does not match its checksums") from error
