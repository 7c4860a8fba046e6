"""What users bring, with sizes drawn from a seed, beside hmmlearn at its faster setting that gives the right answer."""

import copy
import statistics
from functools import partial

import numpy as np
from hmmlearn import hmm
from timing import once, seconds

import markova as mk

CHAINS = ("dense", "sticky", "banded", "sparse", "left to right")
FAMILIES = ("symbols", "words", "diagonal", "full", "poisson", "mixture")
QUESTIONS = ("likelihood", "smoothing", "viterbi", "em", "sampling")


def _between(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def _transition(kind, states, rng):
    allowed = {"banded": mk.banded(states, 2), "left to right": mk.left_to_right(states)}.get(kind, True)
    allowed = (
        np.roll(np.eye(states), 1, 1) + (rng.random((states, states)) < 4 / states) if kind == "sparse" else allowed
    )
    moves = rng.random((states, states)) * allowed
    stay = 0.99 if kind in ("sticky", "left to right") else 0.5
    return stay * np.eye(states) + (1 - stay) * moves / moves.sum(axis=1, keepdims=True)


def _emission(kind, states, rng):
    """Ours, hmmlearn's, and the size of an observation."""
    if kind in ("symbols", "words"):
        table = rng.dirichlet(
            np.ones(size := _between(rng, *((4, 64) if kind == "symbols" else (1000, 50_000)))), states
        )
        return mk.Categorical(table), (hmm.CategoricalHMM(states, n_features=size), {"emissionprob_": table}), size
    if kind == "poisson":
        return mk.Poisson(rate := rng.gamma(2, 5, states)), (hmm.PoissonHMM(states), {"lambdas_": rate[:, None]}), 1
    size = _between(rng, 2 if kind == "full" else 1, 4 if kind == "mixture" else 40)
    mean, sd = rng.normal(0, 2 / size**0.5, (2, states, size)), rng.uniform(0.8, 1.3, (2, states, size))
    if kind == "mixture":
        weights = rng.dirichlet([3, 3], states)
        values = {"weights_": weights, "means_": mean.swapaxes(0, 1), "covars_": sd.swapaxes(0, 1) ** 2}
        return (
            mk.Mixture(list(map(mk.Gaussian, mean, sd, strict=True)), weights=weights),
            (hmm.GMMHMM(states, 2), values),
            size,
        )
    covariance = sd[0][:, :, None] * (0.8 * np.eye(size) + 0.2) * sd[0][:, None] if kind == "full" else sd[0] ** 2
    ours = mk.Gaussian(mean[0], covariance=covariance) if kind == "full" else mk.Gaussian(mean[0], sd[0])
    return ours, (hmm.GaussianHMM(states, kind[:4]), {"means_": mean[0], "covars_": covariance}), size


def _case(chain, family, rng):
    states = _between(rng, 2, 1000 if family == "symbols" else 100)
    emission, (peer, values), size = _emission(family, states, rng)
    model = mk.HMM(initial=np.full(states, 1 / states), transition=_transition(chain, states, rng), emission=emission)
    for name, value in (values | {"startprob_": model.initial, "transmat_": model.transition}).items():
        setattr(peer, name, value.copy())
    peer.set_params(init_params="", n_iter=1, implementation="scaling")
    cost = 60 + states**2 + 10 * states * (size if family in ("diagonal", "full", "mixture") else 1)
    steps = max(200, _between(rng, 5 * 10**6, 3 * 10**7) // cost)
    cuts = rng.pareto(1.5, _between(rng, 1, steps // 20) if rng.random() < 0.6 else 1) + 0.1
    lengths = np.ceil(cuts / cuts.sum() * steps).astype(int)
    return model, peer, np.concatenate([model.sample(n, rng=rng).observations for n in lengths]), lengths, size


def run(options):
    rng, ratios = np.random.default_rng(options.seed), {}
    print(
        f"Times faster than hmmlearn.\n{'chain':14}{'family':9}{'size':>6}{'states':>7}{'steps':>9}{'seqs':>6}",
        *(f"{q:>10}" for q in QUESTIONS),
    )
    for chain, family in ((chain, family) for chain in CHAINS for family in FAMILIES):
        model, peer, x, lengths, size = _case(chain, family, rng)
        table, truth = x.reshape(len(x), -1), model.log_likelihood(x, lengths=lengths)
        try:
            np.testing.assert_allclose(peer.score(table, lengths), truth, rtol=1e-9)
        except AssertionError, ValueError:
            np.testing.assert_allclose(peer.set_params(implementation="log").score(table, lengths), truth, rtol=1e-9)
        ours = [partial(call, x, lengths=lengths) for call in (model.log_likelihood, model.smooth, model.decode)]
        ours += [
            partial(mk.fit, x, start=model, method="em", max_iterations=1, tolerance=0, lengths=lengths),
            partial(model.sample, 2000),
        ]
        theirs = [partial(call, table, lengths) for call in (peer.score, peer.predict_proba, peer.predict)]
        theirs += [
            partial(lambda peer, *data: copy.deepcopy(peer).fit(*data), peer, table, lengths),
            partial(peer.sample, 2000),
        ]
        for question, mine, other in zip(QUESTIONS, ours, theirs, strict=True):
            mine()
            with np.errstate(all="ignore"):
                ratios[chain, family, question] = min(once(other)[0], once(other)[0]) / seconds(mine, 0.03)
        figures = (f"{ratios[chain, family, question]:10.1f}" for question in QUESTIONS)
        print(f"{chain:14}{family:9}{size:6}{model.n_states:7}{len(x):9}{len(lengths):6}", *figures, flush=True)
    for axis, names in enumerate((CHAINS, FAMILIES, QUESTIONS)):
        kept = {cell: r for cell, r in ratios.items() if axis == 2 or cell[2] != "sampling"}
        print(
            ", ".join(
                f"{n} {statistics.geometric_mean(r for c, r in kept.items() if c[axis] == n):.1f}x" for n in names
            )
        )
