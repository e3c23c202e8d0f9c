"""Encoders, attention and decoders.

Shapes: N inputs, S source positions, T target positions, K prefixes of one input, V target
tokens, D the width of a state.
"""
