"""Decode, load and synthesize audio."""
