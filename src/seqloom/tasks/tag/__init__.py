"""A label for each token: named entities, chunks, parts of speech."""
