"""Put the findings, the plots and the checks on one page that needs nothing else."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from markova.io.atomic import FileName, replacing
from markova.model.description import described

_MOST_COLUMNS = 6


class _Picture(NamedTuple):
    caption: str
    address: str


def _picture(
    caption: str, size: tuple[float, float], draw: Callable[..., Any], *given: Any, **options: Any
) -> _Picture:
    """An SVG image, whose text the browser sets, in any script. As an image, nothing in it can run."""
    import matplotlib
    from matplotlib.figure import Figure

    content, settings = io.BytesIO(), {"svg.fonttype": "none", "svg.hashsalt": "markova", "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(*given, ax=figure.add_subplot(), **options)
        figure.savefig(content, format="svg", dpi=160, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return _Picture(caption, f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}")


def page(model: Any, data: Any, title: str, **where: Any) -> bytes:
    import jinja2
    from matplotlib.colors import to_hex

    from markova import plot
    from markova.plot import style
    from markova.plot.shapes import has_distribution
    from markova.plot.subject import Subject
    from markova.report.checks import checks
    from markova.report.findings import Findings, counted

    subject = Subject(model, data, **where)
    given, model, sequences, columns = model, subject.model, subject.sequences, subject.columns[:_MOST_COLUMNS]
    lanes, findings = style.lanes_height(model.n_states), Findings(subject)

    def of_column(caption: str, size: tuple[float, float], draw: Any, column: Any, **options: Any) -> _Picture:
        return _picture(caption.format(column.name), size, draw, model, subject, column=column.name, **options)

    def of_residuals(column: Any) -> list[_Picture]:
        kinds = {"quantiles": "Residuals of {} against a normal's", "autocorrelation": "Their autocorrelation"}
        return [of_column(text, (4.4, 3.2), plot.residuals, column, kind=kind) for kind, text in kinds.items()]

    at = subject.covariates
    shapes = [c for c in columns if has_distribution(c) and (c.feature == 0 or c.family.has_cdf)]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("markova.report", "."), autoescape=True, trim_blocks=True
    )
    content = templates.get_template("page.html").render(
        title=title,
        opening=f"{counted(model.n_states, 'hidden state')}, over {counted(sequences.rows, 'step')} in "
        f"{counted(sequences.count, 'sequence')}. The log-likelihood is {model.log_likelihood(subject.given):,.3f}.",
        unshown=len(subject.columns) - len(columns),
        findings=findings,
        colours=[to_hex(tuple(style.colour(state))) for state in range(len(findings.sentences))],
        timelines=[of_column("{}, by its likeliest state", (9, 2.9 + lanes), plot.states, c) for c in columns],
        chances=_picture("Each state's probability", (9, 1.6 + lanes), plot.probabilities, model, subject),
        shapes=[of_column("{} in each state, over all the data", (9, 3.2), plot.distributions, c) for c in shapes],
        moves=_picture(
            "The moves" + ", on average" * bool(at),
            (9, 2.2 if model.n_states <= 2 else 3.8 + lanes),
            plot.transitions,
            model,
            at=at,
        ),
        effects=[
            _picture(
                f"The moves against {name}, with any other covariate at a typical value",
                (9, 3.2),
                plot.effect,
                given,
                name,
                at,
            )
            for name in list(at)[:_MOST_COLUMNS]
        ],
        checks=[(table, of_residuals(c) if c.family.has_cdf else []) for c, table in checks(subject, columns)],
        parameters=described(model),
    )
    return content.encode(errors="replace")


def write_report(model: Any, data: Any, path: FileName, *, title: str = "Hidden states", **where: Any) -> None:
    """Write one HTML page on a model or fit and its data, which takes `lengths=`, `sequence=` and `time=`."""
    content = page(model, data, title, **where)
    with replacing(path) as file:
        file.write(content)
