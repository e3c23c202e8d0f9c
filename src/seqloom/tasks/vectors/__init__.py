"""Train word vectors with any method. Only the `softmax` module imports torch."""

from seqloom.tasks.vectors.train import train_vectors

__all__ = ["train_vectors"]
