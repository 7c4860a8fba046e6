"""Data that is larger than memory, or lies on other machines, and is read a chunk at a time."""
