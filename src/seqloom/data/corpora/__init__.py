"""Read speech and caption corpora that are not one table, with one reader for each layout."""
