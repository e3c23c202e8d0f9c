"""Language models: the decoder with no encoder."""
