"""Whole sequences in classes, each with a model: known classes, or clusters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markova.arrays import Floats, Seed, frozen, log
from markova.data.groups import Groups
from markova.data.keys import Key, is_named
from markova.data.labels import LabelEncoder, distinct, is_missing
from markova.data.parameters import distribution
from markova.emissions.columns import Emissions
from markova.errors import DataError, MarkovaError, ModelError, format_list
from markova.learning.fitting import fit
from markova.learning.group_options import read_group_options, select_group_options
from markova.learning.ordering import state_order
from markova.learning.request import MOST_STATES, Request
from markova.learning.result import Fit
from markova.learning.training import read_weights
from markova.model.hmm import HMM
from markova.transitions.matrix import Matrix
from markova.validation import make_generator, require_integer


class Classifier:
    """`models` is `{class: model}`. `shares` are the classes' prior probabilities, which are equal by default.

    Each answer has a row for each sequence, in order of first appearance, and a column for each of `classes`.
    """

    def __init__(self, models: Mapping[Any, HMM], shares: Any = None) -> None:
        if not (isinstance(models, Mapping) and models and all(isinstance(m, HMM) for m in models.values())):
            raise ModelError("A Classifier takes {class: model}, as in {'a': fit.model, 'b': other.model}.")
        self.models, self.classes = dict(models), tuple(models)
        even = np.full(len(models), 1 / len(models))
        self.shares = frozen(
            distribution(even if shares is None else shares, "shares", LabelEncoder(self.classes, "class"))
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(classes=[{format_list(self.classes)}], shares={self.shares.round(4).tolist()})"

    def log_likelihoods(self, data: Any, **where: Any) -> Floats:
        """log P(sequence given class). `where` is `lengths=`, `sequence=` and `time=`."""
        return np.column_stack([m.log_likelihood(data, per_sequence=True, **where) for m in self.models.values()])

    def probabilities(self, data: Any, **where: Any) -> Floats:
        """P(class given sequence)."""
        logs = self.log_likelihoods(data, **where) + log(self.shares)
        if (impossible := (best := logs.max(axis=1)) == -np.inf).any():
            raise DataError(
                f"Sequence {int(impossible.argmax())} (counting from 0) is impossible in every class. "
                "Fit with smoothing=, and for symbols with Categorical(smoothing=)."
            )
        odds = np.exp(logs - best[:, None])
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, data: Any, **where: Any) -> list[Any]:
        """Each sequence's likeliest class."""
        return [self.classes[n] for n in self.probabilities(data, **where).argmax(axis=1).tolist()]


class Clusters(Classifier):
    """A mixture of models, from the commonest down. `fit` is that of one model with every cluster's states."""

    fit: Fit


def fit_classifier(
    data: Any,
    classes: Any,
    states: Any,
    emission: Any,
    *,
    rng: Seed = None,
    lengths: Any = None,
    sequence: Key = None,
    time: Key = None,
    **options: Any,
) -> Classifier:
    """Fit a model to each class, with any options of `fit`. `classes` is a column, or a value for each sequence.

    The classes are sorted. Their models have the same symbols, and their shares are those of the sequences.
    """
    if isinstance(classes, str) and not is_named(sequence):
        raise DataError("A class is given to each whole sequence, so name the column of those too, with sequence=.")
    request = Request(states, emission, transition=options.get("transition"), initial=options.get("initial"))
    groups = Groups(data, request.emissions.get_observation_spec(), classes, lengths, sequence, time, {})
    generator = make_generator(rng)
    options = read_group_options(groups, options)
    if not groups.names or any(map(is_missing, groups.names)):
        raise DataError("Every sequence needs a class, and there must be some. Leave out any that has none.")
    whole = groups.select_groups(range(len(groups.names)))
    whole.extra_columns += (*request.covariates, *groups.sequences.extra_columns)
    emissions = request.emissions.for_data(whole)
    emissions = emissions.with_families(
        list(map(lambda f, x: f.prepared(x), emissions.families, emissions.raw(whole), strict=True))
    )
    models, sizes = {}, {}
    for name in distinct(np.fromiter(groups.names, object), "class"):
        group = groups.names.index(name)
        own, group_options = groups.select_groups([group]), select_group_options(groups, group, options)
        try:
            models[name] = fit(own, states, emissions, rng=generator, **group_options).model
        except DataError as error:
            raise error.add_context(f"Class {name!r} cannot be fitted.") from None
        weights = read_weights(group_options.get("weights"), own)
        sizes[name] = own.count if weights is None else weights.sum()
    return Classifier(models, np.array(list(sizes.values())) / sum(sizes.values()))


def fit_mixture(data: Any, clusters: int, states: int, emission: Any, **options: Any) -> Clusters:
    """Sort sequences into `clusters`, each with a model of `states` states. It takes the options of `fit` that do not
    describe the chain."""
    if chain := options.keys() & {"start", "initial", "transition", "final", "labels", "fixed"}:
        raise MarkovaError(f"fit_mixture lays out the chain itself, so it does not take {format_list(sorted(chain))}.")
    if not all(family.is_exchangeable for family in Emissions.read(emission).families):
        raise ModelError("Precomputed has one model's states, so it cannot be clustered.", argument="emission")
    require_integer(
        require_integer(clusters, "clusters") * require_integer(states, "states"),
        "clusters x states",
        maximum=MOST_STATES,
    )
    owners = np.arange(require_integer(clusters, "clusters", minimum=1)).repeat(
        require_integer(states, "states", minimum=1)
    )
    joint = fit(data, len(owners), emission, transition=owners[:, None] == owners, initial="free", **options)
    if (count := np.count_nonzero(joint._setup.training.lengths)) < clusters:
        raise DataError(f"{clusters} clusters need as many sequences, but the data has {count}. Is sequence= missing?")
    parts, order = joint.model._parts, state_order(joint._top.models)[0]
    shares, models = np.bincount(owners, joint.model.initial), []
    for cluster in (ranked := np.argsort(-shares, kind="stable")):
        own = order[owners[order] == cluster]
        start = joint.model.initial[own] + (shares[cluster] == 0)
        emissions = parts.emissions.with_families([family.of_states(own) for family in parts.emissions.families])
        model = HMM(
            initial=start / start.sum(),
            transition=Matrix.from_dense(parts.matrix.dense[np.ix_(own, own)]),
            emission=emissions,
        )
        models.append(HMM._of(replace(model._parts, layout=parts.layout)))
    found = Clusters(dict(enumerate(models)), shares[ranked])
    found.fit = joint
    return found
