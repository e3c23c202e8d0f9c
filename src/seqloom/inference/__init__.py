"""Search, sampling and scoring over any backend's decoder. This package does not import torch.

Shapes: N inputs, K prefixes of one input, B candidates of one input, S source positions, T target
positions, V target tokens.
"""
