"""This package has one function for each row in docs/performance.md."""
