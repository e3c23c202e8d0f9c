"""Implement the subspace, neutralisation and equalisation of Bolukbasi et al. (2016).

All functions take unit vectors.
"""

from typing import Literal

import numpy as np

from seqloom.errors import SeqloomError, format_count
from seqloom.vectors.matrices import Array, normalize_rows

DirectionMethod = Literal["pca", "mean"]

EPSILON = 1e-6  # a smaller norm is float32 rounding error


def compute_subspace(
    pairs: Array, component_count: int, method: DirectionMethod
) -> tuple[Array, Array]:
    """Return a basis [K, D] for `pairs` [P, 2, D], and each component's explained variance ratio.

    The first basis vector points towards the first word of each pair.
    """
    centred = (pairs[:, 0] - pairs[:, 1]).astype(np.float64) / 2  # first word minus pair mean
    _, singular_values, directions = np.linalg.svd(centred, full_matrices=False)
    rank = int(np.sum(singular_values > EPSILON))
    max_components = min(rank, centred.shape[1] - 1, 1 if method == "mean" else rank)
    if component_count > max_components:
        raise SeqloomError(
            f"With direction {method}, these pairs and vectors give at most "
            f"{format_count(max_components, 'component')}, not {component_count}."
        )
    if method == "mean":
        if np.linalg.norm(centred.mean(axis=0)) < EPSILON:
            raise SeqloomError("The pairs' differences cancel. Put each pair in the same order.")
        directions, rank = normalize_rows(centred.mean(axis=0, keepdims=True)), 1
    directions = directions[:rank]
    projections = centred @ directions.T  # [P, rank]
    directions = directions * np.where(projections.sum(axis=0) < 0, -1, 1)[:, None]
    return directions[:component_count], np.sum(projections**2, axis=0) / np.sum(centred**2)


def neutralise_rows(rows: Array, basis: Array) -> Array:
    """Remove the projection of `rows` on `basis`. A row inside the subspace becomes zero."""
    return _normalize_or_zero(rows - rows @ basis.T @ basis)


def equalise_pairs(pairs: Array, basis: Array) -> Array:
    """Make each of `pairs` [P, 2, D] equal outside the subspace, and opposite inside it."""
    means = pairs.mean(axis=1, keepdims=True)
    orthogonal = means - means @ basis.T @ basis
    scale = np.sqrt(np.maximum(0, 1 - np.sum(orthogonal**2, axis=-1, keepdims=True)))
    directions = _normalize_or_zero((pairs - means) @ basis.T @ basis)
    return normalize_rows(orthogonal + scale * directions)


def _normalize_or_zero(rows: Array) -> Array:
    is_nonzero = np.linalg.norm(rows, axis=-1, keepdims=True) > EPSILON
    return normalize_rows(np.where(is_nonzero, rows, 0))
