"""The arguments that several commands share. Their docstrings are the help."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

ModelFile = Annotated[str, Parameter(help="A model file, in JSON or TOML.")]
DataFile = Annotated[
    str | None,
    Parameter(
        help="CSV, TSV, .xlsx, Parquet, FASTA or plain values, gzipped or not; or a directory of Parquet. "
        "- is standard input.",
        allow_leading_hyphen=False,
    ),
]


@Parameter(name="*", group="The data")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the data.

    Parameters
    ----------
    seen
        Short data in place of a file, such as coffee,oj,tea.
    column
        A column to model, in place of the model's own. Repeat it for several. With no header, count from 1.
    sequence
        The column that says which sequence each row belongs to. "" uses none.
    time
        The column of numbers or dates by which to sort each sequence. "" keeps the rows in their order.
    empty_lines
        What an empty line means: nothing, a missing step, or the end of a sequence.
    decimal
        The decimal separator, where numbers such as 1,234 leave it open.
    dates
        Which comes first, where dates such as 01/02/2020 leave it open.
    header
        Whether the first row names the columns, where it could also be data.
    encoding
        The encoding of text that is not Unicode, such as cp1250.
    sheet
        The sheet of a workbook, if several have the columns.
    letters
        Read each line of plain text as a sequence of letters.
    """

    seen: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    column: tuple[str, ...] = ()
    sequence: str | None = None
    time: str | None = None
    empty_lines: Literal["skip", "missing", "split"] | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first", "year-first"] | None = None
    header: Literal["yes", "no"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    letters: bool = False


@Parameter(name="*", group="The result")
@dataclass(frozen=True, kw_only=True)
class Writing:
    """Where the result goes.

    Parameters
    ----------
    output
        A file to write, in place of standard output. Its extension sets the format.
    format
        By default a table at a terminal, and CSV in a pipe.
    """

    output: Annotated[str | None, Parameter(alias="-o")] = None
    format: Literal["table", "csv", "tsv", "json", "parquet", "bed"] | None = None


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    """What to fit.

    Parameters
    ----------
    states
        A count such as 3, a range such as 2-6 to choose from by BIC, or names such as low,high, which
        go to the states in order of rising mean.
    labels
        A column of known states, empty where they are unknown.
    initial
        stationary, free, or probabilities such as 0.5,0.5.
    start
        A model file to start from.
    shared
        A parameter that is the same in every state, such as sd.
    smoothing
        A count to add to every start, move and symbol. With it, a symbol that the fit never saw is accepted later.
    seed
        The same seed gives the same fit.
    checkpoint
        A file in which to keep the progress. If it exists, the same command goes on from there.
    """

    states: str | None = None
    labels: str | None = None
    initial: str | None = None
    start: str | None = None
    shared: tuple[str, ...] = ()
    smoothing: float = 0.0
    seed: int = 0
    checkpoint: str | None = None


@Parameter(name="*", group="Beyond a plain chain")
@dataclass(frozen=True, kw_only=True)
class Structuring:
    """Covariates, regressions, durations and continuous time.

    Parameters
    ----------
    moves
        The moves that are allowed besides staying, such as well:ill,ill:well,ill:dead.
    covariates
        A formula for the moves, such as "age + sex".
    covariate_lag
        1 lets the row before drive each move.
    initial_covariates
        A formula for the first state.
    regressors
        A formula that makes each column a switching regression.
    lags
        How many earlier rows each column depends on.
    form
        mean measures each lag from the mean of its own step's state, as Hamilton did.
    durations
        The length of a stay: poisson, negative-binomial, or the longest stay of a free table.
    continuous
        The chain can move at any moment, and --time says when it was seen.
    exact
        An absorbing state that is entered at its row's time. dead=999 adds the value that marks it.
    unit
        What rates are per, if the times are dates: day, year and so on.
    """

    moves: str | None = None
    covariates: str | None = None
    covariate_lag: int = 0
    initial_covariates: str | None = None
    regressors: str | None = None
    lags: int = 0
    form: Literal["intercept", "mean"] | None = None
    durations: str | None = None
    continuous: bool = False
    exact: tuple[str, ...] = ()
    unit: str | None = None


DEFAULT_READING, DEFAULT_WRITING, DEFAULT_FITTING, PLAIN = Reading(), Writing(), Fitting(), Structuring()
