"""An independent, compact implementation of Bayesian Gated Non-Negative Contrastive Learning."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from .system import UserError

if TYPE_CHECKING:
    from . import gates, losses, metrics
    from .auditing.audits import audit
    from .comparing import compare
    from .config import Config
    from .data import default_data
    from .display.explanation import explain
    from .display.reporting import report
    from .head import GatedHead
    from .parts.registry import register
    from .runs.embedding import embed
    from .runs.evaluation import evaluate
    from .runs.folder import Run, load
    from .runs.training import train

__all__ = [
    "Config",
    "GatedHead",
    "Run",
    "UserError",
    "audit",
    "compare",
    "default_data",
    "embed",
    "evaluate",
    "explain",
    "gates",
    "load",
    "losses",
    "metrics",
    "register",
    "report",
    "train",
]
# Imported on first use, so that the command line starts before torch does.
_HOMES = {
    "Config": "config",
    "GatedHead": "head",
    "Run": "runs.folder",
    "audit": "auditing.audits",
    "compare": "comparing",
    "default_data": "data",
    "embed": "runs.embedding",
    "evaluate": "runs.evaluation",
    "explain": "display.explanation",
    "load": "runs.folder",
    "register": "parts.registry",
    "report": "display.reporting",
    "train": "runs.training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    if name.isidentifier() and importlib.util.find_spec(f".{name}", __name__):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
