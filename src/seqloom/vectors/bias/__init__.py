"""Measure and remove bias along a direction that word pairs define. See docs/bias.md."""
