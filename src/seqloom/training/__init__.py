"""Holds the training loop, which calls a task only through `TrainingModule`."""
