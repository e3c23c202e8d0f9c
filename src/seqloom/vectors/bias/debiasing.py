"""Debias word vectors, and measure the removed and the residual bias."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqloom.vectors.bias.geometry import equalise_pairs, neutralise_rows
from seqloom.vectors.bias.measurement import BiasMeasurement, measure_bias
from seqloom.vectors.bias.options import BiasOptions
from seqloom.vectors.bias.residual import ResidualBias, measure_residual_bias
from seqloom.vectors.bias.specification import BiasSpecification
from seqloom.vectors.evaluation import Benchmark, Score, evaluate_vectors
from seqloom.vectors.matrices import FloatArray, MatrixBuilder, iterate_row_blocks, normalize_rows
from seqloom.vectors.table import VectorTable


@dataclass(frozen=True)
class BenchmarkComparison:
    """A comparison holds the scores on one benchmark before and after debiasing."""

    name: str
    before: Score
    after: Score

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "before": self.before.to_dict(), "after": self.after.to_dict()}


@dataclass(frozen=True)
class DebiasResult[Table: VectorTable]:
    """A result holds the debiased unit vectors, and the measurements before and after debiasing."""

    vectors: Table = field(repr=False)
    neutralised: int
    equalised: list[tuple[str, str]]
    largest_projection: float  # of a neutralised float32 vector on the subspace
    before: BiasMeasurement
    after: BiasMeasurement
    remains: ResidualBias | None
    quality: list[BenchmarkComparison]

    def to_dict(self) -> dict[str, Any]:
        return {
            "neutralised": self.neutralised,
            "equalised": self.equalised,
            "largest_projection": self.largest_projection,
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
            "remains": self.remains.to_dict() if self.remains else None,
            "quality": [comparison.to_dict() for comparison in self.quality],
        }


def debias_vectors[Table: VectorTable](
    vectors: Table, options: BiasOptions, benchmarks: Sequence[Benchmark]
) -> DebiasResult[Table]:
    spec = BiasSpecification(vectors, options)
    matrix, max_projection = _debias_matrix(spec)
    # The extras and metadata are training state, which does not match the new matrix.
    debiased = type(vectors)(vectors.words, matrix, vectors.counts)
    return DebiasResult(
        vectors=debiased,
        neutralised=int(np.sum(~spec.is_specific)),
        equalised=[(vectors.get_word(a), vectors.get_word(b)) for a, b in spec.equalised_pairs],
        largest_projection=max_projection,
        before=measure_bias(spec, vectors),
        after=measure_bias(spec, debiased),
        remains=measure_residual_bias(spec, debiased),
        quality=[
            BenchmarkComparison(
                data.name, evaluate_vectors(vectors, data), evaluate_vectors(debiased, data)
            )
            for data in benchmarks
        ],
    )


def _debias_matrix(spec: BiasSpecification) -> tuple[FloatArray, float]:
    """Return the debiased matrix, and the maximum projection of a neutralised row."""
    matrix, dim, basis = spec.vectors.matrix, spec.vectors.dim, spec.basis
    pair_rows = spec.equalised_pairs.reshape(-1)
    pair_vectors = normalize_rows(matrix[spec.equalised_pairs].astype(np.float64))
    equalised_vectors = equalise_pairs(pair_vectors, basis).reshape(-1, dim)
    builder, max_projection = MatrixBuilder(dim), 0.0
    for block in iterate_row_blocks(matrix):
        rows = normalize_rows(matrix[block].astype(np.float64))
        is_neutral = ~spec.is_specific[block]
        rows[is_neutral] = neutralise_rows(rows[is_neutral], basis)
        in_block = (block.start <= pair_rows) & (pair_rows < block.stop)
        rows[pair_rows[in_block] - block.start] = equalised_vectors[in_block]
        builder.append_rows(stored_rows := rows.astype(np.float32))
        projections = np.linalg.norm(stored_rows[is_neutral] @ basis.T, axis=1)
        max_projection = float(projections.max(initial=max_projection))
    return builder.build_matrix(), max_projection
