"""Measure the projections of words on the bias subspace."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqloom.vectors.bias.specification import BiasSpecification
from seqloom.vectors.bias.weat import WeatResult, run_weat
from seqloom.vectors.matrices import Array
from seqloom.vectors.table import Neighbour, VectorTable
from seqloom.vectors.word_lists import Coverage


@dataclass(frozen=True)
class BiasMeasurement:
    """A measurement holds the bias subspace, the leanings of the words and the WEAT results.

    A leaning is a cosine with the first basis vector, positive towards the pairs' first words.
    """

    poles: tuple[str, str]  # the pair that labels the positive and the negative direction
    pairs: int
    components: int
    variance: list[float]  # the explained variance ratio of each component, selected or not
    words: int  # the number of measured words
    direct_bias: float  # the mean norm of their projections on the subspace
    towards_first: list[Neighbour]
    towards_second: list[Neighbour]
    weat: list[WeatResult]
    specific: int
    added_by_classifier: list[str]
    coverage: list[Coverage]
    basis: Array = field(repr=False, compare=False)  # [K, D]
    leanings: dict[str, float] = field(repr=False)  # for every measured word

    def to_dict(self) -> dict[str, Any]:
        return {
            "poles": self.poles,
            "pairs": self.pairs,
            "components": self.components,
            "variance": self.variance,
            "words": self.words,
            "direct_bias": self.direct_bias,
            "towards_first": [neighbour.to_dict() for neighbour in self.towards_first],
            "towards_second": [neighbour.to_dict() for neighbour in self.towards_second],
            "weat": [result.to_dict() for result in self.weat],
            "specific": self.specific,
            "added_by_classifier": self.added_by_classifier,
            "coverage": [coverage.to_dict() for coverage in self.coverage],
        }


def measure_bias(spec: BiasSpecification, vectors: VectorTable) -> BiasMeasurement:
    """Measure `vectors`, which must have the words of `spec.vectors`, in the subspace of `spec`."""
    options = spec.options
    projections = vectors.get_unit_rows(spec.measured_rows) @ spec.basis.T  # [N, K]
    words = map(vectors.get_word, spec.measured_rows.tolist())
    leanings = dict(zip(words, projections[:, 0].tolist(), strict=True))
    ranking = sorted(map(Neighbour._make, leanings.items()), key=lambda item: -item.score)
    return BiasMeasurement(
        poles=spec.poles,
        pairs=len(spec.defining_pairs),
        components=len(spec.basis),
        variance=spec.variance_ratios.tolist(),
        words=len(projections),
        direct_bias=float(np.linalg.norm(projections, axis=1).mean()),
        towards_first=[item for item in ranking[: options.top] if item.score > 0],
        towards_second=[item for item in ranking[::-1][: options.top] if item.score < 0],
        weat=[
            run_weat(name, [vectors.get_unit_rows(rows) for rows in row_sets], options.seed)
            for name, row_sets in spec.weat_tests
        ],
        specific=int(spec.is_specific.sum()),
        added_by_classifier=list(map(vectors.get_word, spec.classified_rows.tolist())),
        coverage=spec.coverage,
        basis=spec.basis,
        leanings=leanings,
    )
