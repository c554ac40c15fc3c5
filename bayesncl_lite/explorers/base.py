"""What all explorers share: sliders with fixed stops, precomputed data, and scripts that draw."""

import json
import math
import uuid
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from ..system import UserError

_HERE = Path(__file__).parent

_SAVED_PAGE = """<div id="{id}"><p>An explorer belongs here. To wake it, run this notebook.</p></div>
<style>{css}</style><script type="module">{module}
renderSaved(document.getElementById("{id}"), {state}, "{live}");
</script>"""


@dataclass(frozen=True)
class Slider:
    """A slider over fixed stops. The explorer gets a trait of the same name that holds the stop's value.

    A value between stops moves to the nearest, with a warning. One beyond either end raises `UserError`.
    """

    name: str
    label: str
    stops: Sequence[float]
    start: float
    texts: Sequence[str] | None = None  # shown in place of the numbers
    hint: str = ""  # a sentence under the slider
    paper: float | None = None  # the stop to mark as the paper's setting

    def nearest(self, value: float) -> float:
        return min(self.stops, key=lambda stop: abs(stop - value))


class Explorer(anywidget.AnyWidget):
    """Sliders, a drawing and a sentence. Display it on its own: inside a box widget a built page is blank.

    One of the `scripts` defines `draw(stage, value, data, index)`, which fills the element `stage` and
    returns the sentence. `value` and `index` give each slider's stop and its position, by name.
    A style sheet of the same name beside a script is included.
    """

    # A trait that is `saved` goes into the copy that needs no kernel.
    name = traitlets.Unicode().tag(sync=True, saved=True)
    sliders: Any = traitlets.List().tag(sync=True, saved=True)
    data: Any = traitlets.Dict().tag(sync=True, saved=True)
    _copy: DisplayHandle | None = None

    def __init__(self, name: str, sliders: Sequence[Slider], data: dict[str, Any], *scripts: Path) -> None:
        # The code must be whole before the widget opens, since the browser runs each version that it is sent.
        files = (_HERE / "base.js", *scripts)
        self._esm = "\n".join(file.read_text(encoding="utf-8") for file in files)
        sheets = (file.with_suffix(".css") for file in files)
        self._css = "\n".join(sheet.read_text(encoding="utf-8") for sheet in sheets if sheet.exists())
        super().__init__(name=name, sliders=[plain(asdict(slider)) for slider in sliders], data=plain(data))
        self._live = f"explorer-{uuid.uuid4().hex}"
        self.add_class(self._live)
        self._sliders = {slider.name: slider for slider in sliders}
        starts = {slider.name: traitlets.Float(float(slider.nearest(slider.start))) for slider in sliders}
        self.add_traits(**{name: trait.tag(sync=True, saved=True) for name, trait in starts.items()})
        self._register_validator(self._snap, list(self._sliders))  # type: ignore[arg-type]

    def _snap(self, _: object, proposal: Any) -> float:
        slider, value = self._sliders[proposal["trait"].name], proposal["value"]
        low, high, stop = min(slider.stops), max(slider.stops), slider.nearest(value)
        # The browser knows a stop to five digits only, so an end may come back just outside.
        if not math.isclose(value, stop, rel_tol=1e-4):
            if not low <= value <= high:
                raise UserError(
                    f"{slider.name} must be within its slider, {low:g} to {high:g}; got {value:g}"
                )
            warnings.warn(f"{slider.name} has no stop at {value:g}, so it is now {stop:g}", stacklevel=6)
        return float(stop)

    def __repr__(self) -> str:
        values = "".join(f", {name}={getattr(self, name):g}" for name in getattr(self, "_sliders", ()))
        return f"Explorer({self.name!r}{values})"

    def to_html(self) -> str:
        """A self-contained fragment of HTML."""
        state = json.dumps(self.trait_values(saved=True), separators=(",", ":"), allow_nan=False)
        module = self._esm + (_HERE / "saved.js").read_text(encoding="utf-8")
        name, escaped = f"explorer-{uuid.uuid4().hex}", state.replace("<", "\\u003c")
        return _SAVED_PAGE.format(id=name, css=self._css, module=module, state=escaped, live=self._live)

    def _ipython_display_(self) -> None:
        """The widget, then a copy: JupyterLab shows no fallback for a widget that it has lost."""
        bundle, metadata = self._repr_mimebundle_() or ({}, {})
        display({**bundle, "text/html": "<span class='explorer-stub'></span>"}, metadata=metadata, raw=True)
        self._copy = display({"text/html": self.to_html(), "text/plain": ""}, raw=True, display_id=True)


def plain(value: Any) -> Any:
    """Tensors and arrays as lists, numbers to five significant digits, and NaN as None: small, valid JSON."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    return value
