"""Progress bars and messages, in a terminal or a notebook."""

import os
import sys
from typing import TextIO

from tqdm import tqdm


def progress_bar(total: int, description: str, done: int = 0, show: bool = True, unit: str = "step") -> tqdm:
    """Away from a terminal it redraws seldom. `BAYESNCL_PROGRESS=0` hides it."""
    in_notebook = "ipykernel" in sys.modules
    interval = 0.2 if sys.stderr.isatty() else 2 if in_notebook else 30
    return tqdm(
        total=total,
        initial=done,
        desc=description,
        unit=unit,
        unit_scale=unit == "B",
        file=messages(),
        mininterval=interval,
        maxinterval=max(interval, 10),
        disable=not show or os.environ.get("BAYESNCL_PROGRESS") == "0",
    )


def messages() -> TextIO:
    """Standard error, except in a notebook, which gives that the colour of an error."""
    return sys.stdout if type(sys.stdout).__module__.startswith("ipykernel") else sys.stderr
