"""Plots. Each takes a model or a fit, draws on `ax` or on a new figure, and returns the axes."""

from markova.plot.effects import effect
from markova.plot.fits import history, selection
from markova.plot.forecasts import forecast
from markova.plot.graphs import transitions, trellis
from markova.plot.over_time import probabilities, states
from markova.plot.shapes import distributions, residuals

__all__ = [
    "distributions",
    "effect",
    "forecast",
    "history",
    "probabilities",
    "residuals",
    "selection",
    "states",
    "transitions",
    "trellis",
]
