"""One package for each task, and the interfaces and the training run that they share."""
