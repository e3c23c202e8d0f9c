"""Define `Vectors`, which adds file formats, evaluation and bias analysis to a `VectorTable`.

Those modules depend only on the table. Evaluation and bias are imported on first use, because their
table readers and scikit-learn would slow the start of every query.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Self, Unpack, overload

from seqloom.data.text import is_compressed, open_decompressed
from seqloom.files import StrPath, write_atomically
from seqloom.vectors.formats import (
    VectorFormat,
    archive,
    interchange,
    native,
    resolve_output_format,
)
from seqloom.vectors.matrices import Array
from seqloom.vectors.search import AnalogyMethod, validate_count
from seqloom.vectors.table import VectorTable
from seqloom.vectors.vocabulary import PackedVocabulary, pack_words

if TYPE_CHECKING:
    from seqloom.vectors.bias.debiasing import DebiasResult
    from seqloom.vectors.bias.measurement import BiasMeasurement
    from seqloom.vectors.bias.options import BiasKeywords
    from seqloom.vectors.evaluation import (
        AnalogyScore,
        Benchmark,
        EvaluationKeywords,
        Score,
        SimilarityScore,
    )
    from seqloom.vectors.word_lists import ListSource

_EXTRAS_PREFIX = "extras/"


class Vectors(VectorTable):
    """An instance holds one immutable vector for each word; `debias` returns a new instance.

    `VectorTable` documents the attributes and the queries.
    """

    @classmethod
    def load(
        cls,
        path: StrPath,
        limit: int | None = None,
        *,
        encoding: str = "utf-8",
        verify: bool = False,
    ) -> Self:
        """Read a text or binary vector file, or memory-map a native one.

        Args:
            path: A vector file, a zip archive that contains one, or ARCHIVE.zip/MEMBER.
            limit: Read only the first `limit` words, and drop the extras.
            encoding: The encoding of the words in a text or binary file.
            verify: Verify the checksums of a native file's large arrays too.
        """
        if limit is not None:
            validate_count("limit", limit)
        zip_path = archive.find_archive(path)
        with archive.open_member(zip_path, path) if zip_path else open_decompressed(path) as file:
            prefix = file.read(len(native.MAGIC))
            if prefix != native.MAGIC or zip_path or is_compressed(path):
                return cls(*interchange.read_vectors(file, prefix, path, limit, encoding))
            return cls._wrap_native_arrays(*native.read_arrays(file, path, verify), limit)

    def save(
        self, path: StrPath, format: VectorFormat | None = None, *, skip_unwritable: bool = False
    ) -> None:
        """Write the vectors to `path` atomically.

        Args:
            path: The output file. Its suffix selects the default format.
            format: The format to write, regardless of the suffix.
            skip_unwritable: Omit the words that the format cannot store, instead of raising.
        """
        format = resolve_output_format(path, format)
        if format == "native":
            with write_atomically(path) as file:
                self.write_native(file)
        else:
            interchange.write_vectors(path, format, self.words, self.matrix, skip_unwritable)

    def write_native(self, file: BinaryIO, *, extras: bool = True) -> None:
        """Write the native format to an open `file`."""
        arrays = pack_words(self.words) | {"lengths": self.lengths, "matrix": self.matrix}
        if self.counts is not None:
            arrays["counts"] = self.counts
        if extras:
            arrays |= {_EXTRAS_PREFIX + name: array for name, array in self.extras.items()}
        native.write_arrays(file, arrays, self.metadata)

    @overload
    def evaluate(
        self,
        data: Sequence[tuple[str, str, str, str]] | Mapping[str, Iterable[Sequence[str]]],
        **options: Unpack[EvaluationKeywords],
    ) -> AnalogyScore: ...

    @overload
    def evaluate(
        self, data: Sequence[tuple[str, str, float]], **options: Unpack[EvaluationKeywords]
    ) -> SimilarityScore: ...

    @overload
    def evaluate(
        self, data: ListSource | Benchmark, **options: Unpack[EvaluationKeywords]
    ) -> Score: ...

    def evaluate(
        self,
        data: ListSource | Benchmark,
        *,
        top_words: int = 300_000,
        match_case: bool = False,
        method: AnalogyMethod = "add",
        allow_question_words: bool = False,
    ) -> Score:
        """Score analogy questions or rated word pairs, using only the first `top_words` words.

        `data` is a path, rows (a, b, c, d) or (a, b, rating), or a dict of questions by section.
        """
        from seqloom.vectors.evaluation import evaluate_vectors

        return evaluate_vectors(self, data, top_words, match_case, method, allow_question_words)

    def bias(self, **options: Unpack[BiasKeywords]) -> BiasMeasurement:
        """Measure bias, by default of gender in English. docs/bias.md describes the options."""
        from seqloom.vectors.bias.measurement import measure_bias
        from seqloom.vectors.bias.options import BiasOptions
        from seqloom.vectors.bias.specification import BiasSpecification

        return measure_bias(BiasSpecification(self, BiasOptions(**options)), self)

    def debias(
        self, *, evaluate: StrPath | Iterable[ListSource] = (), **options: Unpack[BiasKeywords]
    ) -> DebiasResult[Self]:
        """Return neutralised and equalised vectors, with original and debiased measurements.

        `evaluate` lists the benchmarks to score on both. `options` are the keywords of `bias`.
        """
        from seqloom.vectors.bias.debiasing import debias_vectors
        from seqloom.vectors.bias.options import BiasOptions
        from seqloom.vectors.evaluation import read_benchmark

        sources = [evaluate] if isinstance(evaluate, str | os.PathLike) else evaluate
        benchmarks = [read_benchmark(source) for source in sources]
        return debias_vectors(self, BiasOptions(**options), benchmarks)

    @classmethod
    def _wrap_native_arrays(
        cls, arrays: Mapping[str, Array], metadata: dict[str, Any], limit: int | None
    ) -> Self:
        """Bypass `__init__`, whose validation ran before saving and would read every row."""
        vectors = cls.__new__(cls)
        vectors.matrix, vectors.lengths = arrays["matrix"][:limit], arrays["lengths"][:limit]
        vectors._vocabulary = PackedVocabulary(arrays, len(vectors))
        vectors.counts = arrays["counts"][:limit] if "counts" in arrays else None
        vectors.extras = {
            name.removeprefix(_EXTRAS_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(_EXTRAS_PREFIX) and len(vectors) == len(arrays["matrix"])
        }
        vectors.metadata = metadata
        return vectors
