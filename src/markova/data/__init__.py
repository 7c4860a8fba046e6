"""Every form of input becomes one checked `Sequences`, and results go back in the caller's form."""
