"""The questions that a model answers, one a file, and the passes over the data that they share."""
