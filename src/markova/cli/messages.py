"""Text for a person at a terminal."""

import re
import shlex
import sys

from markova.errors import Argument, Message

#: What stands for an argument that is not an option of the same name.
_SPELLINGS = {
    "missing_number": "NA",
    "missing_symbol": "an empty cell",
    "unknown": "--smoothing",
    "zero_inflated": "zero-inflated- before the family's name",
    "top": "the same command without --brute-force",
    "future": "a file, with --future",
    "start": "--start and the saved model",
}


def format_option(argument: Argument) -> str:
    if argument.name in _SPELLINGS:
        return _SPELLINGS[argument.name]
    option = f"--{argument.name.replace('_', '-')}"
    if argument.value is None:
        return option
    return f'{option} ""' if argument.value is False else f"{option} {shlex.quote(str(argument.value))}"


def render_message(message: str) -> str:
    """The library's text, with each argument that it refers to spelt as an option."""
    return Message(message).render(format_option)


def escape_control_characters(text: str, keep: str = "") -> str:
    """Spell out the characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: match[0] if match[0] in keep else repr(match[0])[1:-1], text)


def print_message(message: str) -> None:
    """A message that is not the result."""
    print(escape_control_characters(render_message(message), "\n"), file=sys.stderr, flush=True)
