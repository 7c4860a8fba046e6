"""The file from which a killed fit goes on: the models that were still to be polished, and how far each had come."""

import hashlib
import os
import time
from dataclasses import dataclass, field, replace

import numpy as np

from markova.arrays import Array
from markova.errors import MarkovaError
from markova.io.archive import read_arrays, write_arrays
from markova.io.atomic import FileName
from markova.learning.design import Models
from markova.learning.polish import Climb
from markova.learning.setup import Setup

_KIND = "markova checkpoint 1"


@dataclass
class Finalist:
    """One model. `standing` is how it did in the race, and `history` is empty until its climb has begun."""

    models: Models
    standing: float = 0.0
    history: list[float] = field(default_factory=list)
    converged: bool = False
    settled: bool = False  # whether the race left it one update past a point from which there was nothing to gain


def _arrays(models: Models) -> dict[str, Array]:
    parts = models.by_key().items()
    own = {f"{key}.{name}": values for key, part in parts for name, values in part.parameters().items()}
    return {"moves": models.moves, "start": models.start, "levels": models.levels} | own


def _filled(like: Models, arrays: dict[str, Array]) -> Models:
    parts = {
        key: part.with_parameters({name: arrays[f"{key}.{name}"] for name in part.parameters()})
        for key, part in like.by_key().items()
    }
    return replace(like.with_parts(parts), moves=arrays["moves"], start=arrays["start"], levels=arrays["levels"])


class Checkpoint:
    """With no `path`, it does nothing."""

    def __init__(self, path: FileName | None, setup: Setup) -> None:
        self._path, self._setup, self._due = path, setup, 0.0
        self.finalists: list[Finalist] = []
        if path is not None and os.path.exists(os.fspath(path)):
            self._read(path)

    def _mark(self) -> str:
        """What tells this call of `fit` from another. The data is known as well by each model's log-likelihood."""
        design, training = self._setup.design, self._setup.training
        held = [design.held_moves, design.held_start, *(mask for rules in design.rules for mask in rules.held.values())]
        told = [design.smoothing, design.stationary, training.rows, [sorted(rules.shared) for rules in design.rules]]
        digest = hashlib.sha256(repr([told, [type(f).__name__ for f in design.first.families]]).encode())
        for name, array in [*_arrays(design.first).items(), *(("held", mask) for mask in held if mask is not None)]:
            digest.update(f"{name}{array.shape}".encode() + array.astype(np.float32).tobytes())
        return digest.hexdigest()

    def refusal(self) -> MarkovaError:
        return MarkovaError(
            f"The checkpoint {self._path} is of a fit to other data, or of another model. Repeat that call as it was, "
            "or give this one another checkpoint."
        )

    def _read(self, path: FileName) -> None:
        arrays, like = read_arrays(path, _KIND), self._setup.design.first
        if str(arrays["mark"]) != self._mark():
            raise self.refusal()
        for n, (standing, converged) in enumerate(arrays["finalists"].tolist()):
            own = {name: arrays[f"{n}/{name}"] for name in _arrays(like)}
            if any(own[name].shape != values.shape for name, values in _arrays(like).items()):
                raise self.refusal()
            self.finalists.append(
                Finalist(_filled(like, own), standing, arrays[f"{n}/history"].tolist(), converged > 0)
            )

    def note(self, number: int, climb: Climb, *, ended: bool = False) -> None:
        """Writing takes at most a twentieth of the time."""
        if self._path is None or not (ended or time.monotonic() >= self._due):
            return
        began, old = time.monotonic(), self.finalists[number]
        self.finalists[number] = replace(old, models=climb.top.models, history=climb.history, converged=climb.converged)
        arrays = {"mark": np.array(self._mark())}
        arrays["finalists"] = np.array([(own.standing, own.converged) for own in self.finalists], float)
        for n, own in enumerate(self.finalists):
            arrays |= {
                f"{n}/{name}": v for name, v in (_arrays(own.models) | {"history": np.array(own.history)}).items()
            }
        write_arrays(self._path, _KIND, arrays)
        self._due = began + 20 * (time.monotonic() - began)
