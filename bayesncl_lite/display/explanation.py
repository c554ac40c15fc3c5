"""`explain`: what a run sees in one picture. And where a dimension looks, found by covering parts of it."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..gates import Encoding
from ..metrics import ACTIVE
from ..model import Encoder
from ..readers import objects
from ..readers.pictures import data_url
from ..runs.embedding import inputs_for
from ..runs.encoding import backbone_features, head_stages
from ..runs.folder import Run, method_name, opened
from ..system import UserError, hardware, outputs
from ..system.files import write_atomically

THUMBNAIL = 48
SHOWN_FEATURES, SHOWN_IMAGES = 12, 6
GRID = 8
GREY = 128
TINT = 0.6  # the heatmap's share of an overlay
PAGE = outputs.Kind("an explanation", (".html", ".htm"), rb"\A<!doctype html>\s*<html [^>]*data-explanation")


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """What `explain` found. It prints as a sentence and a table, and shows its pictures in a notebook."""

    run: Run
    image: Tensor | None  # uint8 [H, H, 3], as the model saw it
    encoding: Encoding  # with one row
    inputs: tuple[Path, ...] = ()  # the picture's file, which `save` never replaces

    def table(self) -> pd.DataFrame:
        """A row for each feature that fires, the strongest first: `dimension`, `z`, `alpha` and `blocked`."""
        z, alpha, mask = (stage[0] for stage in (self.encoding.z, self.encoding.alpha, self.encoding.mask))
        firing = z.abs().argsort(descending=True, stable=True)[: int((z.abs() > ACTIVE).sum())]
        columns = {
            "dimension": firing,
            "z": z[firing],
            "alpha": alpha[firing],
            "blocked": mask[firing] <= 0.5,
        }
        return pd.DataFrame({name: values.numpy() for name, values in columns.items()})

    @property
    def sentence(self) -> str:
        table, closed = self.table(), int((self.encoding.mask <= 0.5).sum())
        firing = f"{len(table)} of the {self.encoding.z.shape[1]} features fire."
        if not closed:
            return f"{firing} No gate is closed."
        blocked = int(table.blocked.sum())
        return (
            f"{firing} Of the {closed} closed gates, {blocked} block a feature; the rest are on silent ones."
        )

    @property
    def model_name(self) -> str:
        config = self.run.config
        return f"{self.run.folder.name} ({method_name(config)}, trained on {Path(config.data).name})"

    def save(self, path: str | Path) -> Path:
        """Write what a notebook shows as an HTML page."""
        (path,) = outputs.writable([(path, PAGE)], [*self.inputs, *self.run.inputs])
        write_atomically(path, self._repr_html_(whole_page=True).encode(errors="backslashreplace"))
        return path

    def __repr__(self) -> str:
        table = self.table().to_string(index=False, float_format="%.3f")
        return f"Model: {self.model_name}\n{self.sentence}\n\n{table}"

    @functools.cached_property
    def _top_images(self) -> dict[int, list[str]]:
        """For each dimension that is shown, the run's test images on which it fires most."""
        if self.image is None:
            return {}
        try:
            z, images = self.run.encode().z, self.run.data.test.images
        except UserError:  # the run's data is not at hand
            return {}
        best = {k: z[:, k].topk(min(SHOWN_IMAGES, len(z))) for k in self._shown().dimension}
        return {
            k: [thumbnail(images[row]) for row in rows[values > ACTIVE]] for k, (values, rows) in best.items()
        }

    def _shown(self) -> pd.DataFrame:
        table = self.table()
        return table[
            (table.index < SHOWN_FEATURES) | (table.blocked & (table.blocked.cumsum() <= SHOWN_FEATURES))
        ]

    def _repr_html_(self, whole_page: bool = False) -> str:
        fires, closed = (self.encoding.z[0].abs() > ACTIVE).tolist(), (self.encoding.mask[0] <= 0.5).tolist()
        return rendered(
            "explanation.html",
            whole_page=whole_page,
            model=self.model_name,
            picture=None if self.image is None else data_url(self.image),
            states=[2 * fire + shut for fire, shut in zip(fires, closed, strict=True)],
            sentence=self.sentence,
            rows=self._shown().to_dict("records"),
            more=len(self.table()) - len(self._shown()),
            tops=self._top_images,
        )


@hardware.isolated()
def explain(run: Run | str | Path, image: Any) -> Explanation:
    """Which features fire on one picture, and which of those their gates block.

    `image` is a file, a PIL image, or an array or tensor shaped [H, W], [H, W, C] or [C, H, W]. For a run on
    stored views it is the picture's features, [D] or [1, D].
    """
    run = opened(run)
    is_row = run.config.stored and getattr(image, "ndim", 0) == 2
    source, readable = inputs_for(
        run, image if is_row or isinstance(image, str | Path) else {"images": [image]}
    )
    if len(source.entries) > 1:
        raise UserError(f"explain takes one picture; got {len(source.entries)}. For many, use embed")
    found = [torch.tensor(values) for _, values in readable]
    if not found:
        raise UserError(f"cannot read {image}: {min(source.skipped.values())}")
    with hardware.seeded(torch.device("cpu"), 0):
        encoding = run.encode(found[0][None])
    return Explanation(run, None if run.config.stored else found[0], encoding, tuple(objects.paths_in(image)))


def rendered(template: str, **content: Any) -> str:
    """A template of this folder, filled in. Text stays text."""
    import jinja2  # only a page needs it

    page = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return page.from_string(Path(__file__).with_name(template).read_text(encoding="utf-8")).render(content)


def thumbnail(pixels: Tensor, side: int = THUMBNAIL) -> str:
    image = Image.fromarray(pixels.numpy())
    image.thumbnail((side, side))
    return data_url(image, "jpeg", quality=85, optimize=True)


def evidence(model: Encoder, images: Tensor) -> Tensor:
    """[N, K, GRID, GRID] for uint8 images [N, H, H, 3]: the fall in u when each cell is painted grey.

    u comes before the ReLU, the scaling and the gate, so a dimension whose gate is closed has a map too.
    A rise counts as zero.
    """
    cell = torch.arange(images.shape[1]) * GRID // images.shape[1]
    covered = torch.arange(-1, GRID**2)  # the first covers nothing
    covers = cell[:, None] * GRID + cell == covered[:, None, None]  # [1 + cells, H, H]
    maps = []
    for image in images:
        h = backbone_features(model, torch.where(covers[..., None], GREY, image))
        (u,) = head_stages(model, h, ("u",))
        maps.append((u[0] - u[1:]).relu().T.unflatten(1, (GRID, GRID)))
    return torch.stack(maps)


def overlay(images: Tensor, maps: Tensor) -> Tensor:
    """uint8 images [N, H, H, 3] in grey under `maps` [N, GRID, GRID], from purple for 0 to yellow."""
    from matplotlib import colormaps  # slow to import

    heat = F.interpolate(maps[:, None], images.shape[1:3], mode="bilinear")[:, 0]
    heat = heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    colours = torch.from_numpy(colormaps["viridis"](heat.numpy(), bytes=True)[..., :3])
    return (TINT * colours + (1 - TINT) * images.float().mean(dim=3, keepdim=True)).round().byte()
