"""exp(rates x time) for many times at once, and the jumps and waiting that it hides.

It is a Poisson mixture of the powers of a matrix of probabilities, squared in logs for long times. No term is negative
and no eigenvalue is used, so every entry keeps its digits however small it is, whatever the rates.
"""

from collections.abc import Callable

import numpy as np

from markova.arrays import Floats, log, ratio
from markova.kernels.powers import accumulate
from markova.kernels.records import address

_LONGEST = 4.0  # expected jumps in a time that the series takes in one go


def log_product(first: Floats, second: Floats) -> tuple[Floats, Callable[[Floats], tuple[Floats, Floats]]]:
    """The product of stacks of matrices in logs, and a way to share counts of its entries between the factors'."""
    terms = [first[..., :, k, None] + second[..., None, k, :] for k in range(first.shape[-1])]
    top = np.nan_to_num(np.max(terms, axis=0), neginf=0.0)
    shares = np.exp(terms - top)
    total = shares.sum(axis=0)

    def shared(counts: Floats) -> tuple[Floats, Floats]:
        flows = shares * ratio(counts, total)
        return np.moveaxis(flows.sum(axis=-1), 0, -1), np.moveaxis(flows.sum(axis=-2), 0, -2)

    return top + log(total), shared


def _accumulate(stacks: Floats, matrices: Floats, *, backwards: bool) -> None:
    matrices = np.ascontiguousarray(matrices)
    accumulate(address(stacks), address(matrices), stacks.shape[0] * stacks.shape[1], *stacks.shape[2:4], backwards)


class Exponentials:
    """For `rates` of (copies, groups, K, K) and `times` of (groups, n), `logs` is (copies, groups, n, ...)."""

    def __init__(self, rates: Floats, times: Floats) -> None:
        self._rates, states = rates, rates.shape[-1]
        self._speed = np.maximum(-np.diagonal(rates, axis1=2, axis2=3).min(axis=2), 1e-300)[..., None, None]
        self._step = np.eye(states) + rates / self._speed
        reach = self._speed[..., 0] * times
        halvings = np.maximum(np.frexp(reach / _LONGEST)[1], 0)
        reach = np.ldexp(reach, -halvings)
        count = 14 + int(5.5 * np.nan_to_num(reach.max(initial=0), posinf=0.0)) + states
        weights, powers = np.empty((count, *reach.shape)), np.zeros((*rates.shape[:2], count, states, states))
        weights[0], powers[:, :, 0] = np.exp(-reach), np.eye(states)
        for m in range(1, count):
            np.multiply(weights[m - 1], reach * (1 / m), out=weights[m])
        _accumulate(powers, self._step, backwards=False)
        self._weights, self._powers = np.moveaxis(weights, 0, 2), powers
        self._short = self._weights.swapaxes(2, 3) @ powers.reshape(*powers.shape[:3], -1)
        self.logs = log(self._short).reshape(*reach.shape, states, states)
        self._squarings = []
        for done in range(halvings.max(initial=0)):
            chosen = halvings > done
            squared, shared = log_product(*[self.logs[chosen]] * 2)
            self.logs[chosen] = squared - np.log(np.exp(squared).sum(axis=-1, keepdims=True))  # or errors would double
            self._squarings.append((chosen, shared))

    def hidden(self, counts: Floats) -> tuple[Floats, Floats]:
        """Given counts of the entries: each group's expected jumps, and its expected time in each state."""
        counts, powers = counts.copy(), self._powers
        for chosen, shared in reversed(self._squarings):
            counts[chosen] = np.add(*shared(counts[chosen]))
        pulls = ratio(counts.reshape(self._short.shape), self._short)
        worth = np.ascontiguousarray(self._weights @ pulls if pulls.shape[2] > 1 else self._weights * pulls).reshape(
            powers.shape
        )
        _accumulate(worth, self._step.swapaxes(2, 3), backwards=True)
        before, after = (
            stack.reshape(*stack.shape[:2], -1, stack.shape[-1]) for stack in (powers[:, :, :-1], worth[:, :, 1:])
        )
        slopes = before.swapaxes(2, 3) @ after / self._speed
        return slopes * self._rates, np.diagonal(slopes, axis1=2, axis2=3)
