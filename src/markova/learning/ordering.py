"""The one order in which states learnt from nothing come out."""

import numpy as np

from markova.arrays import Integers
from markova.learning.design import Design, Models
from markova.parameters.domains import Simplex
from markova.transitions.driven import Driven


def state_order(models: Models) -> Integers:
    """Ascending mean of the first family that has one; ties, and families with none, go by their parameters."""
    means = [mean for family in models.families if (mean := family.levels()) is not None]
    own = [(v, family.domains[name]) for family in models.families for name, v in family.parameters().items()]
    values = [*means, *(-v if isinstance(domain, Simplex) and not means else v for v, domain in own)]
    keys = [column.reshape(models.start.shape) for v in values for column in v.reshape(len(v), -1).T[:8]]
    return np.lexsort(keys[::-1]) if keys else np.indices(models.start.shape)[1]


def in_order(design: Design, models: Models) -> Models:
    """Models in which every move is allowed, each with its states sorted. Only a lone one may have structures."""
    order, matrix, copies = state_order(models), design.template.matrix, np.arange(models.copies)[:, None]
    if (order == np.arange(design.states)).all():
        return models
    moves = design.dense(models.moves)[copies, order[:, matrix.source], order[:, matrix.target]]
    states = (order + copies * design.states).ravel()
    structures = {
        k: p.permuted(states) if isinstance(p, Driven) else p.of_states(states) for k, p in models.structures.items()
    }
    families = tuple(family.of_states(states) for family in models.families)
    return Models(moves, models.start[copies, order], families, models.levels[:, copies, order], structures)
