"""Read and count a corpus, and train word2vec, GloVe or PPMI vectors on it."""
