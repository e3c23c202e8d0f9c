"""Holds the part of training that all tasks share: the job, and the run that saves it."""
