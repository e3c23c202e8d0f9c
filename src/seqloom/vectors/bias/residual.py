"""Test whether debiased vectors still predict the original bias (Gonen and Goldberg 2019)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

from seqloom.vectors.bias.specification import BiasSpecification
from seqloom.vectors.matrices import Array
from seqloom.vectors.table import VectorTable

_MIN_WORDS_PER_SIDE, _MAX_WORDS_PER_SIDE = 5, 500
_NEIGHBOUR_COUNT, _FOLD_COUNT, _PERMUTATION_COUNT = 11, 5, 10


@dataclass(frozen=True)
class ProbeAccuracy:
    """An instance holds the percentage of words whose original bias sign a probe predicts."""

    before: float
    after: float
    control: float  # after debiasing, with permuted labels

    def to_dict(self) -> dict[str, Any]:
        return {"before": self.before, "after": self.after, "control": self.control}


@dataclass(frozen=True)
class ResidualBias:
    """An instance holds the accuracy of each probe, and the unit vectors that it ran on."""

    words_per_side: int
    checks: dict[str, ProbeAccuracy]
    before: Array = field(repr=False, compare=False)  # [2N, D]; N rows of the first pole come first
    after: Array = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "words_a_side": self.words_per_side,
            "checks": {name: accuracy.to_dict() for name, accuracy in self.checks.items()},
        }


def measure_residual_bias(spec: BiasSpecification, debiased: VectorTable) -> ResidualBias | None:
    """Probe `debiased` on the most biased frequent neutral words, or return None if too few."""
    side_size = min(_MAX_WORDS_PER_SIDE, len(spec.neutral_rows) // 4)
    if side_size < _MIN_WORDS_PER_SIDE:
        return None
    order = np.argsort(spec.vectors.get_unit_rows(spec.neutral_rows) @ -spec.basis[0])
    rows = spec.neutral_rows[np.concatenate([order[:side_size], order[-side_size:]])]
    before, after = spec.vectors.get_unit_rows(rows), debiased.get_unit_rows(rows)
    labels, seed = np.arange(2 * side_size) < side_size, spec.options.seed
    rng = np.random.default_rng(seed)
    permuted_labels = rng.permuted(np.tile(labels, (_PERMUTATION_COUNT, 1)), axis=1)
    checks = {}
    with threadpool_limits(1):  # synchronisation dominates on these many small problems
        for name, score_probe in _PROBES.items():
            accuracy_after, *controls = score_probe(after, [labels, *permuted_labels], seed)
            (accuracy_before,) = score_probe(before, [labels], seed)
            checks[name] = ProbeAccuracy(
                100 * accuracy_before, 100 * accuracy_after, 100 * float(np.mean(controls))
            )
    return ResidualBias(side_size, checks, before, after)


def _score_neighbour_votes(rows: Array, label_sets: list[Array], seed: int) -> list[float]:
    cosines = rows @ rows.T
    np.fill_diagonal(cosines, -np.inf)
    neighbour_count = min(_NEIGHBOUR_COUNT, len(rows) // 4 | 1)  # odd, to prevent ties
    nearest = np.argsort(-cosines, axis=1)[:, :neighbour_count]
    return [float(np.mean((labels[nearest].mean(axis=1) > 0.5) == labels)) for labels in label_sets]


def _score_clustering(rows: Array, label_sets: list[Array], seed: int) -> list[float]:
    clusters = KMeans(2, n_init=10, random_state=seed).fit_predict(rows)
    agreements = (float(np.mean(clusters == labels)) for labels in label_sets)
    return [max(agreement, 1 - agreement) for agreement in agreements]


def _score_linear_probe(rows: Array, label_sets: list[Array], seed: int) -> list[float]:
    folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=seed)
    return [
        float(cross_val_score(RidgeClassifier(), rows, labels, cv=folds).mean())
        for labels in label_sets
    ]


# The names are JSON keys.
_PROBES: dict[str, Callable[[Array, list[Array], int], list[float]]] = {
    "neighbour votes": _score_neighbour_votes,
    "clustering": _score_clustering,
    "linear probe": _score_linear_probe,
}
