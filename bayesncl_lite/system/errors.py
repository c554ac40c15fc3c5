"""How the package refuses bad input."""

from collections.abc import Sequence


class UserError(ValueError):
    """Bad input. The message is one line that names the cause; the command line exits 2 with it."""


def and_more(items: Sequence[object]) -> str:
    """The first item, and how many follow it."""
    return f"{items[0]} (and {len(items) - 1} more)" if len(items) > 1 else str(items[0])
