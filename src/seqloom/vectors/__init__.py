"""Train, query, evaluate and debias word vectors, without importing torch."""

from seqloom.vectors.api import Vectors
from seqloom.vectors.formats import resolve_output_format
from seqloom.vectors.table import Neighbour

__all__ = ["Neighbour", "Vectors", "resolve_output_format"]
