"""How the package refuses bad input."""

import importlib
from collections.abc import Sequence
from typing import Any


class UserError(ValueError):
    """Bad input. The message is one line that names the cause; the command line exits 2 with it."""


def and_more(items: Sequence[object]) -> str:
    """The first item, and how many follow it."""
    return f"{items[0]} (and {len(items) - 1} more)" if len(items) > 1 else str(items[0])


def described(value: object) -> str:
    """A tensor's shape, or else the name of the type."""
    return str(list(value.shape)) if hasattr(value, "shape") else type(value).__name__


def optional_library(module: str, user: str, package: str) -> Any:
    """A module that only `user` needs, and that `package` installs."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module}.".startswith(f"{missing}."):
            raise UserError(f"{user} needs {package}: pip install {package}") from None
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{user} needs {package}, which is installed but cannot be loaded: {cause}"
        ) from error
