"""Render results as text, plots and HTML pages."""
