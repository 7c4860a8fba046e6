"""A killed fit goes on from its checkpoint."""

import numpy as np
import pytest
from support import assert_same_fit, two_regimes

import markova as mk
from markova.learning import checkpoints, fitting


class KilledError(Exception):
    pass


def killed_after(updates, monkeypatch, *arguments, **options):
    def die(_, climb):
        if len(climb.history) > updates:
            raise KilledError

    with monkeypatch.context() as patch:
        patch.setattr(fitting._Watcher, "climbing", die)
        patch.setattr(checkpoints.time, "monotonic", lambda: 0.0)
        with pytest.raises(KilledError):
            mk.fit(*arguments, **options)


def test_the_same_call_goes_on_where_it_stopped(rng, tmp_path, monkeypatch):
    x = two_regimes().sample(3000, rng=rng).observations
    options = {"start": two_regimes((1, 2)), "method": "em", "max_iterations": 9, "tolerance": 0}
    expected, file = mk.fit(x, **options), tmp_path / "fit.npz"
    killed_after(6, monkeypatch, mk.Chunks(x, 800), checkpoint=file, **options)
    seen = []
    monkeypatch.setattr(fitting._Watcher, "climbing", lambda _, climb: seen.append(len(climb.history) - 1))
    assert_same_fit(mk.fit(mk.Chunks(x, 800), checkpoint=file, **options), expected)
    assert seen == [6, 7, 8, 9]


def test_a_race_is_not_run_again(rng, tmp_path, monkeypatch):
    x, file = two_regimes().sample(500, rng=rng).observations, tmp_path / "fit.npz"
    expected = mk.fit(x, 3, mk.Gaussian(), rng=0)
    killed_after(0, monkeypatch, x, 3, mk.Gaussian(), rng=0, checkpoint=file)
    monkeypatch.setattr(fitting, "Race", None)
    for _ in range(2):
        found = mk.fit(x, 3, mk.Gaussian(), checkpoint=file)
        assert found.converged
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-5)


def test_another_fit_or_another_file_is_refused_and_left_whole(rng, tmp_path):
    x, file = two_regimes().sample(300, rng=rng).observations, tmp_path / "fit.npz"
    mk.fit(x, start=two_regimes(), checkpoint=file)
    before = file.read_bytes()
    for data, start in ((np.append(x[:-1], 9.0), two_regimes()), (x, two_regimes((1, 2)))):
        with pytest.raises(mk.MarkovaError, match="other data, or of another model"):
            mk.fit(data, start=start, checkpoint=file)
    assert file.read_bytes() == before
    mk.save(two_regimes(), file)
    with pytest.raises(mk.MarkovaError, match="not a whole file"):
        mk.fit(x, start=two_regimes(), checkpoint=file)
