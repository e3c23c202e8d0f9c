"""Convert files to examples and token arrays, without importing torch."""
