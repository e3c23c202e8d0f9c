"""Initialise and restore the parameters of a method, and define its result."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from seqloom.errors import SeqloomError
from seqloom.vectors.matrices import Array, FloatArray
from seqloom.vectors.training.simd import allocate_padded_matrix

Parameters = Mapping[str, Array]
"""The key "words" holds the word vectors; the others are stored as extras to continue training."""


class TrainingResult(NamedTuple):
    parameters: Parameters
    losses: list[float]  # the mean of each epoch


def initialize_embedding(row_count: int, dim: int, rng: np.random.Generator) -> FloatArray:
    """Return `row_count` padded uniform rows, scaled above word2vec's to converge faster."""
    matrix = allocate_padded_matrix(row_count, dim)
    matrix[:, :dim] = rng.random((row_count, dim), np.float32)
    matrix[:, :dim] -= 0.5
    matrix *= 0.8 / math.sqrt(dim)
    return matrix


def restore_parameters(parameters: Parameters, initial_parameters: Parameters) -> None:
    """Copy each of `initial_parameters` into the first rows of the array with the same name."""
    for name in parameters.keys() & initial_parameters.keys():
        new, old = parameters[name], initial_parameters[name]
        if old.ndim != new.ndim or old.shape[1:] != new.shape[1:] or len(old) > len(new):
            raise SeqloomError(
                f"The {name!r} array of --init has the shape {old.shape}, "
                f"which is incompatible with the shape {new.shape} of these settings."
            )
        new[: len(old)] = old
