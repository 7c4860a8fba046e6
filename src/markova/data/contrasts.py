"""Which factors of each term lose their first column, so that a design matrix has full rank. Formulaic decides."""

from functools import lru_cache

from markova.errors import ModelError

_MAX_SPANNING_FACTORS = 8  # in one term; the work doubles with each

#: For each block of columns, its factors and whether each is reduced. The intercept has none.
Contrasts = tuple[tuple[tuple[str, bool], ...], ...]


@lru_cache(256)
def choose_contrasts(terms: tuple[tuple[str, ...], ...], spanning: frozenset[str]) -> Contrasts:
    """`spanning` has the factors whose columns sum to a constant, as the indicators of a categorical one do.

    Formulaic is given placeholders for the factors, since it would run their expressions as Python.
    """
    if not spanning:
        return tuple(tuple((factor, False) for factor in term) for term in terms)
    if any(len(spanning.intersection(term)) > _MAX_SPANNING_FACTORS for term in terms):
        raise ModelError(
            f"A term crosses more than the limit of {_MAX_SPANNING_FACTORS} categorical factors.",
            remedy="Combine them into one column.",
            argument="formula",
        )
    import formulaic
    import pandas as pd

    factors = dict.fromkeys(factor for term in terms for factor in term)
    placeholders = {factor: f"factor_{index}" for index, factor in enumerate(factors)}
    table = pd.DataFrame(
        {name: pd.Categorical([0, 1]) if factor in spanning else [0.0, 1.0] for factor, name in placeholders.items()}
    )
    formula = formulaic.Formula([":".join(map(placeholders.get, term)) or "1" for term in terms], _ordering="none")  # type: ignore[arg-type]
    originals = {name: factor for factor, name in placeholders.items()}
    return tuple(
        tuple((originals[factor.factor.expr], factor.reduced) for factor in block.factors)
        for term in formula.get_model_matrix(table, context={}).model_spec.structure
        for block in term.scoped_terms
    )
