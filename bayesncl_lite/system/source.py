"""A short name for some of the package's modules, taken from their source."""

import ast
import functools
import hashlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

PATCHED = "-patched"
_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "tqdm"}


def fingerprint(*modules: str) -> str:
    """Follows the modules' code and constants, but not their comments or docstrings.

    It ends in PATCHED if what is loaded is not what the files say. Nothing made by such code may be reused.
    """
    parts, as_written = [], True
    for name in modules:
        module = importlib.import_module(f"bayesncl_lite.{name}")
        parts.append(_parsed(Path(str(module.__file__)).read_bytes())[0])
        for label, value in _members(module):
            if _is_constant(value):
                parts.append(f"{label}={value!r}")
            elif callable(value):
                parts.append(f"{label}={getattr(value, '__name__', type(value).__name__)}")
                as_written &= _is_as_written(value)
    digest = hashlib.sha256(ascii(parts).encode()).hexdigest()[:10]
    return digest if as_written else digest + PATCHED


def _is_constant(value: Any) -> bool:
    """A number, a text, or tuples and lists of them."""
    if isinstance(value, tuple | list):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str)


def _members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """What the module holds, with its classes' methods and its tables' entries."""
    for name, value in sorted(vars(module).items()):
        if not name.startswith("__"):  # torch.compile leaves such names in what it traces
            yield name, value
            if isinstance(value, type) and value.__module__ == module.__name__:
                methods = ((key, getattr(x, "__func__", x)) for key, x in sorted(vars(value).items()))
                yield from ((key, x) for key, x in methods if isinstance(x, FunctionType))
            elif isinstance(value, dict) and name.isupper() and name != "PARTS":  # `register` adds to that
                yield from value.items()


def _is_as_written(function: Any) -> bool:
    if isinstance(function, functools.partial):
        return False
    if not isinstance(function, FunctionType):
        return function.__module__ != "__main__" if hasattr(function, "__module__") else True
    home, code = function.__globals__.get("__name__", ""), function.__code__
    if not home.startswith("bayesncl_lite."):
        return home.partition(".")[0] in _LIBRARIES or home.startswith("namedtuple_")
    # A dataclass's methods have no file.
    return code.co_filename.startswith("<") or code in _parsed(Path(code.co_filename).read_bytes())[1]


@functools.lru_cache(maxsize=64)
def _parsed(source: bytes) -> tuple[str, set[CodeType]]:
    """The source without comments and docstrings, and the code of each function in it."""
    found = [compile(source, "", "exec", dont_inherit=True)]
    for code in found:
        found += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree), set(found)
