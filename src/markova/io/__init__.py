"""The model file, work in progress, atomic writes, and readers of data files."""
