"""Training code that the text generation tasks share."""
