"""Compiled code: memory in, memory out. It knows no model and no family. See docs/internals.md."""
