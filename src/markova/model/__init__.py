"""The model: its checked parts, and the questions that it answers."""
