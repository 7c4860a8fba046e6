"""The commands and their help. The work is done elsewhere, and imported only when it is asked for."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from markova.cli.options import (
    DEFAULT_FITTING,
    DEFAULT_READING,
    DEFAULT_WRITING,
    PLAIN,
    DataFile,
    Fitting,
    ModelFile,
    Reading,
    Structuring,
    Writing,
)

app = App(
    name="markova",
    help="Hidden Markov models: from a file of observations to its hidden states.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Output = Annotated[str | None, Parameter(alias="-o")]


@app.command(sort_key=1)
def fit(
    data: DataFile = None,
    /,
    *,
    output: Output = None,
    fitting: Fitting = DEFAULT_FITTING,
    structuring: Structuring = PLAIN,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Learn a model from data.

    Give each column as --column NAME or --column NAME:FAMILY. Without a family, one is picked from the values.

    For measurements: gaussian, student-t, gamma, log-normal, exponential, beta and von-mises.

    For symbols and counts: categorical, bernoulli, binomial(TRIALS), multinomial, poisson and negative-binomial.

    zero-inflated-FAMILY adds exact zeros, and A,B:gaussian makes two columns correlated.

    Parameters
    ----------
    output
        The model file to write: JSON, or TOML if it ends in .toml.
    """
    from markova.cli import fitting as work

    work.run(data, output, fitting, structuring, reading)


@app.command(sort_key=2)
def show(model: ModelFile, /, *, writing: Writing = DEFAULT_WRITING) -> None:
    """Describe a model's states, and list its parameters."""
    from markova.cli import models

    models.show(model, writing)


@app.command(sort_key=3)
def decode(
    model: ModelFile,
    data: DataFile = None,
    /,
    *,
    segments: bool = False,
    method: Literal["viterbi", "posterior"] = "viterbi",
    reading: Reading = DEFAULT_READING,
    writing: Writing = DEFAULT_WRITING,
) -> None:
    """Add each row's state on the likeliest path.

    Parameters
    ----------
    segments
        Give the runs of each state in place of the rows. For FASTA or an output named .bed, they are BED.
    method
        posterior gives the possible path that expects to get most steps right.
    """
    from markova.cli import questions

    questions.decode(model, data, reading, writing, method, segments=segments)


@app.command(sort_key=4)
def smooth(
    model: ModelFile,
    data: DataFile = None,
    /,
    *,
    reading: Reading = DEFAULT_READING,
    writing: Writing = DEFAULT_WRITING,
) -> None:
    """Add each state's probability, given all the data."""
    from markova.cli import questions

    questions.probabilities("smooth", model, data, reading, writing)


@app.command(name="filter", sort_key=5)
def filter_(
    model: ModelFile,
    data: DataFile = None,
    /,
    *,
    reading: Reading = DEFAULT_READING,
    writing: Writing = DEFAULT_WRITING,
) -> None:
    """Add each state's probability, given the data so far. On a live pipe, each line is answered as it arrives."""
    from markova.cli import streaming

    streaming.run(model, data, reading, writing)


@app.command(sort_key=6)
def score(
    model: ModelFile,
    data: DataFile = None,
    /,
    *,
    reading: Reading = DEFAULT_READING,
    writing: Writing = DEFAULT_WRITING,
) -> None:
    """Give the log-likelihood of each sequence."""
    from markova.cli import questions

    questions.score(model, data, reading, writing)


@app.command(sort_key=7)
def paths(
    model: ModelFile,
    data: DataFile = None,
    /,
    *,
    top: Annotated[int, Parameter(alias="-n", show_default=True)] = 10,
    brute_force: bool = False,
    reading: Reading = DEFAULT_READING,
    writing: Writing = DEFAULT_WRITING,
) -> None:
    """List the likeliest paths through one sequence.

    Parameters
    ----------
    top
        How many to list.
    brute_force
        Find them by working out every path, of which there may be up to 20 million.
    """
    from markova.cli import questions

    questions.paths(model, data, reading, writing, top, brute_force=brute_force)


@app.command(sort_key=8)
def report(
    model: ModelFile,
    data: DataFile = None,
    /,
    *,
    output: Output = None,
    title: str | None = None,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Write one HTML page on the states, the segments and how well the model fits.

    Parameters
    ----------
    output
        The page to write.
    title
        Its heading.
    """
    from markova.cli import questions

    questions.report(model, data, reading, output, title)


@app.command(sort_key=9)
def forecast(
    model: ModelFile,
    /,
    *,
    steps: Annotated[int, Parameter(show_default=True)] = 10,
    after: str | None = None,
    future: str | None = None,
    reading: Reading = DEFAULT_READING,
    writing: Writing = DEFAULT_WRITING,
) -> None:
    """Give the distribution of the next states and observations.

    Parameters
    ----------
    steps
        How far to look.
    after
        A file of the data so far.
    future
        A file of the covariates or times of the rows to come, in place of --steps.
    """
    from markova.cli import models

    models.forecast(model, steps, after, future, reading, writing)


@app.command(sort_key=10)
def sample(
    model: ModelFile,
    /,
    *,
    steps: int | None = None,
    future: str | None = None,
    seed: int | None = None,
    reading: Reading = DEFAULT_READING,
    writing: Writing = DEFAULT_WRITING,
) -> None:
    """Simulate a sequence, with its states.

    Parameters
    ----------
    steps
        Its length: by default 100, or for a model that stops, its own.
    future
        A file of the covariates or times of the rows to simulate, in place of --steps.
    seed
        The same seed gives the same sequence.
    """
    from markova.cli import models

    models.sample(model, steps, future, seed, reading, writing)


@app.command(sort_key=11)
def demo(*, seen: str = "coffee,coffee,coffee,tea,tea,oj,coffee,tea,coffee,coffee") -> None:
    """A short lesson: guess the market from what a trader drinks.

    Parameters
    ----------
    seen
        The drinks, separated by commas: coffee, oj and tea, or 0, 1 and 2.
    """
    from markova.cli.demo import lesson

    print(lesson(seen), flush=True)
