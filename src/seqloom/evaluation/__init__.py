"""This package holds evaluation results, error analysis and diagnosis."""
