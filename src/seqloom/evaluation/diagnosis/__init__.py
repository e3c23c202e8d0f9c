"""Diagnose search errors and model errors, for any model that generates text."""

from seqloom.evaluation.diagnosis.results import Diagnosis
from seqloom.evaluation.diagnosis.run import DEFAULT_EXACT_NODES, diagnose_errors

__all__ = ["DEFAULT_EXACT_NODES", "Diagnosis", "diagnose_errors"]
