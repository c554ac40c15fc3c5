"""The explorer that trains in the reader's browser, with or without a kernel."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
import traitlets

from bayesncl_lite.explorers.base import Explorer

from . import CONFIG, FEATURES, LEVELS

_SCRIPTS = Path(__file__).parent.parent / "scripts"
_CONTROLS = _SCRIPTS / "playground.js"


def script(*names: str) -> str:
    """The files `scripts/playground-NAME.js`, joined."""
    return "\n".join((_SCRIPTS / f"playground-{name}.js").read_text("utf-8") for name in names)


def _base64(whole_numbers: np.ndarray) -> str:
    return base64.b64encode(whole_numbers.astype(np.int8).tobytes()).decode()


class Playground(Explorer):
    """Its settings stay in the browser, which sends a summary of each finished run to `runs`."""

    _esm: str
    runs: Any = traitlets.List().tag(sync=True, saved=True)

    def __init__(self) -> None:
        with np.load(FEATURES) as arrays:
            train, test, labels = (arrays[key] for key in ("train_views", "test_views", "test_labels"))
        images, views, width = train.shape
        encoded = {
            "train": _base64(train * LEVELS),
            "test": _base64(test * LEVELS),
            "labels": _base64(labels),
        }
        data = {
            "settings": CONFIG.replace(data="").identity(),
            "steps": CONFIG.epochs * (images // CONFIG.batch_size),
            "images": len(test),
            "storageKey": f"bayesncl-playground-{CONFIG.replace(data='').digest()}",
            "worker": script("matrix", "trainer", "scores", "worker"),
            "encoded": encoded | {"views": views, "width": width, "levels": LEVELS},
        }
        super().__init__("playground", [], data, _CONTROLS)

    @traitlets.observe("runs")
    def _save_runs(self, _: object) -> None:
        """Write the copy anew, so that a saved notebook holds the runs."""
        if self._copy:
            self._copy.update({"text/html": self.to_html(), "text/plain": ""}, raw=True)

    def open(self) -> None:
        """Keep the shared drawing helpers, and put our `render` in place of the one for stored states.

        This is the last moment: a script that changes once the widget is open aborts its drawing.
        """
        helpers = self._esm.partition("function render(")[0]
        self._esm = helpers + script("charts", "runs") + _CONTROLS.read_text("utf-8")
        super().open()
