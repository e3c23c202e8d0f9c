"""Recordings to text, with CTC, attention or both."""
