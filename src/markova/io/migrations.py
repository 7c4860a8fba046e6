"""Bring a model file of an earlier format version up to the current one.

Version 2 differs from version 1 only in the contrasts of formulas. A model is saved as version 1 if that can hold it.
"""

from typing import Any

from markova.data.contrasts import Contrasts
from markova.data.formula import CONTRASTS_KEY, Formula


def _choose_version_1_contrasts(formula: Formula) -> Contrasts:
    """A categorical factor is reduced if the term without it is in the formula, or was implied by an earlier term."""
    spanned = set(map(frozenset, formula.terms))
    blocks = []
    for term in formula.terms:
        block = []
        for factor in term:
            margin = frozenset(term) - {factor}
            is_categorical = factor in formula.categorical_factors
            block.append((factor, is_categorical and margin in spanned))
            if is_categorical:
                spanned.add(margin)
        blocks.append(tuple(block))
    return tuple(blocks)


def fits_version_1(formula: Formula) -> bool:
    return formula.contrasts == _choose_version_1_contrasts(formula)


def migrate_formula(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a version 1 family or structure, with its contrasts written out if they would now differ."""
    if "formula" not in arguments:
        return arguments
    formula = Formula(arguments["formula"], arguments.get("transforms"))
    if fits_version_1(formula):
        return arguments
    blocks = [dict(block) for block in _choose_version_1_contrasts(formula)]
    return arguments | {"transforms": formula.transforms | {CONTRASTS_KEY: {"reduced": blocks}}}
