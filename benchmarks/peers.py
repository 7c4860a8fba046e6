"""The same four questions, asked of Markova, hmmlearn and dynamax.

Each entry is a pair: the call to time, and how to read its result as something that can be compared.
"""

import copy
import logging
from dataclasses import dataclass

import jax
import numpy as np
from dynamax import hidden_markov_model as dynamax
from hmmlearn import hmm

import markova as mk

jax.config.update("jax_enable_x64", True)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)

SYMBOLS = 8


@dataclass
class Case:
    model: mk.HMM
    data: np.ndarray  # (sequences, steps)

    @property
    def gaussian(self):
        return isinstance(self.model.emission, mk.Gaussian)


def make_case(states, family, sequences, steps, rng):
    """A dense chain that stays put about half the time, and data drawn from it."""
    transition = 0.5 * np.eye(states) + 0.5 * rng.dirichlet(np.ones(states), states)
    if family == "symbols":
        emission = mk.Categorical(rng.dirichlet(np.ones(SYMBOLS), states))
    else:
        emission = mk.Gaussian(mean=rng.normal(0, 2, states), sd=rng.uniform(0.7, 1.5, states))
    model = mk.HMM(initial=rng.dirichlet(np.ones(states)), transition=transition, emission=emission)
    return Case(model, model.sample(sequences * steps, rng=rng).observations.reshape(sequences, steps))


def markova_calls(case):
    model, flat = case.model, case.data.ravel()
    lengths = np.full(len(case.data), case.data.shape[1])

    def update():
        return mk.fit(flat, start=model, method="em", max_iterations=1, tolerance=0, lengths=lengths)

    return {
        "likelihood": (lambda: model.log_likelihood(flat, lengths=lengths), float),
        "smoothing": (lambda: model.smooth(flat, lengths=lengths), np.asarray),
        "viterbi": (lambda: model.decode(flat, lengths=lengths), lambda path: path.indices),
        "em": (update, lambda fit: fit.model.transition),
    }


def hmmlearn_model(model, implementation="scaling"):
    options = {"implementation": implementation, "init_params": "", "n_iter": 1}
    if isinstance(model.emission, mk.Gaussian):
        peer = hmm.GaussianHMM(model.n_states, covariance_type="diag", covars_prior=0, **options)
        peer.means_, peer.covars_ = model.emission.mean[:, None].copy(), model.emission.sd[:, None] ** 2
    else:
        peer = hmm.CategoricalHMM(model.n_states, n_features=len(model.emission.symbols), **options)
        peer.emissionprob_ = model.emission.probabilities.copy()
    peer.startprob_, peer.transmat_ = model.initial.copy(), model.transition.copy()
    return peer


def hmmlearn_calls(case, implementation="scaling"):
    peer, column = hmmlearn_model(case.model, implementation), case.data.reshape(-1, 1)
    lengths = np.full(len(case.data), case.data.shape[1])
    return {
        "likelihood": (lambda: peer.score(column, lengths), float),
        "smoothing": (lambda: peer.predict_proba(column, lengths), np.asarray),
        "viterbi": (lambda: peer.predict(column, lengths), np.asarray),
        "em": (lambda: copy.deepcopy(peer).fit(column, lengths), lambda fitted: fitted.transmat_),
    }


def dynamax_calls(case):
    """Its inference functions on densities written in plain JAX, which is faster than its model classes."""
    model, jnp = case.model, jax.numpy
    emission = (model.emission.mean, model.emission.sd) if case.gaussian else (model.emission.probabilities,)
    parameters = tuple(map(jnp.asarray, (model.initial, model.transition, *emission)))
    data = jnp.asarray(case.data)

    def logs(x, *emission):
        return jax.scipy.stats.norm.logpdf(x[:, None], *emission) if case.gaussian else jnp.log(emission[0]).T[x]

    def over_sequences(function, data, initial, transition, *emission):
        def one(x):
            return function(initial, transition, logs(x, *emission))

        return jax.vmap(one)(data) if len(data) > 1 else jax.tree.map(lambda leaf: leaf[None], one(data[0]))

    def likelihood(*arguments):
        return over_sequences(dynamax.hmm_filter, *arguments).marginal_loglik.sum()

    def smoothing(*arguments):
        return over_sequences(dynamax.hmm_smoother, *arguments).smoothed_probs

    def viterbi(*arguments):
        return over_sequences(dynamax.hmm_posterior_mode, *arguments)

    def update(data, *parameters):
        posterior = over_sequences(dynamax.hmm_smoother, data, *parameters)
        weights, x = posterior.smoothed_probs.reshape(data.size, -1), data.ravel()
        moves, visits = posterior.trans_probs.sum(axis=0), weights.sum(axis=0)
        if case.gaussian:
            mean = x @ weights / visits
            learnt = mean, jnp.sqrt(x**2 @ weights / visits - mean**2)
        else:
            learnt = weights.T @ jax.nn.one_hot(x, SYMBOLS) / visits[:, None]
        return moves / moves.sum(axis=1, keepdims=True), posterior.smoothed_probs[:, 0].mean(axis=0), learnt

    def call(function):
        compiled = jax.jit(function)
        return lambda: jax.block_until_ready(compiled(data, *parameters))

    return {
        "likelihood": (call(likelihood), float),
        "smoothing": (call(smoothing), lambda found: np.asarray(found).reshape(data.size, -1)),
        "viterbi": (call(viterbi), lambda found: np.asarray(found).ravel()),
        "em": (call(update), lambda found: np.asarray(found[0])),
    }


def read_genome(path):
    return "".join(path.read_text().splitlines()[1:])
