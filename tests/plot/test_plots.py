import io

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support import two_regimes

import markova as mk


def blank():
    return Figure((9, 6), layout="constrained").add_subplot()


def as_svg(ax):

    ax.figure.savefig(content := io.StringIO(), format="svg")
    return content.getvalue()


def test_each_plot_draws_on_the_axes_given_and_keeps_names_as_text():
    names, model = [r"$\nonsense$", "_b"], two_regimes()
    x = model.sample(60, rng=0).observations
    search = mk.select(x, range(1, 3), mk.Gaussian(), rng=0)
    model = model.replace(states=names)
    calls = dict.fromkeys(["states", "probabilities", "distributions", "trellis"], (model, x)) | {
        "transitions": (model,)
    }
    others = {"residuals": (model, x), "forecast": (model, 5, x), "history": (search.best,), "selection": (search,)}
    assert {*calls, *others} == set(mk.plot.__all__) - {"effect"}
    for name, given in (calls | others).items():
        ax = blank()
        assert getattr(mk.plot, name)(*given, ax=ax) is ax
        drawn = as_svg(ax)  # set as a formula, the first name would raise
        assert name in others or ("nonsense" in drawn and "_b" in drawn)


@pytest.mark.parametrize(
    "name", [name for name in FAMILIES if name not in ("categorical", "multinomial", "mixture of symbols")]
)
def test_the_curves_add_up_to_the_histogram(name):
    model = two_regimes().replace(emission=FAMILIES[name][0])
    ax = mk.plot.distributions(model, model.sample(4000, rng=0).observations, ax=blank())
    x, total = ax.lines[0].get_data()
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(total.sum() * (x[1] - x[0]), heights @ np.diff(edges), atol=0.03)


def test_points_take_the_colour_of_their_state_and_an_outlier_survives_thinning():
    model = two_regimes()
    x = model.sample(300_000, rng=0).observations
    x[123_457] = 50
    points = mk.plot.states(model, x, ax=blank()).collections[0]
    steps, values = points.get_offsets().T
    assert len(steps) < 20_000
    assert values.max() == 50
    assert_allclose(points.get_facecolors(), mk.plot.style.colour(model.decode(x).indices[steps.astype(int)]))


def test_twenty_states_are_each_named(rng):
    transition = 0.9 * np.eye(20) + 0.1 * rng.dirichlet(np.ones(20), 20)
    model = mk.HMM(
        states=[f"s{n}." for n in range(20)],
        initial="stationary",
        transition=transition,
        emission=mk.Poisson(range(1, 21)),
    )
    x = model.sample(2000, rng=0).observations
    for ax in (mk.plot.states(model, x), mk.plot.probabilities(model, x), mk.plot.transitions(model)):
        drawn = as_svg(ax)
        assert all(name in drawn for name in model.states)


def test_a_forecast_with_an_exact_state_has_unconditional_probabilities():
    model = mk.HMM(
        states=["well", "ill", "dead"],
        initial=[1, 0, 0],
        transition=mk.ContinuousTime([[0, 0.3, 0.1], [0.1, 0, 0.4], [0, 0, 0]], exact={"dead": 999}),
        emission={"grade": mk.Categorical(np.eye(2), [1, 2])},
    )
    future = pd.DataFrame({"year": [0, 1, 5, 10]})
    ax = mk.plot.forecast(model, future, time="year")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1", "2", "dead"]
    assert (ax.get_xlabel(), ax.lines[0].get_xdata().tolist()) == ("year", [0, 1, 5, 10])
    drawn = np.column_stack([line.get_ydata() for line in ax.lines])
    assert np.allclose(drawn, model.forecast(future, time="year").state_probabilities)
