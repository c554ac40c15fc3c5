"""Inverse-prevalence weighted (IPW) similarity, and a world of objects on backgrounds to try it in."""

import torch
from torch import Tensor

from bayesncl_book import Finding
from bayesncl_book.ncl import LatentClasses, optimum
from bayesncl_book.notebook import explorer
from bayesncl_lite.data import scenes
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.readers.pictures import data_url
from bayesncl_lite.system import UserError

OBJECTS = ("bird", "plane", "boat", "car")
BACKGROUNDS = ("sky", "grass", "water", "sand")
PICTURES = tuple(f"{thing}, {background}" for thing in OBJECTS for background in BACKGROUNDS)


def similarity(first: Tensor, second: Tensor, prevalence: Tensor) -> Tensor:
    """Definition 4.4 for all pairs of rows of [N, K] and [M, K]: sum_k first_k second_k / prevalence_k."""
    if not (prevalence > 0).all():
        raise UserError("every prevalence must be positive: drop the dimensions that are never active")
    return (first / prevalence) @ second.T


def world(sky: float, background_share: float = 0.6) -> LatentClasses:
    """The PICTURES, with the OBJECTS and then the BACKGROUNDS as latent classes.

    A share `sky` of pictures has sky. A picture belongs to its background with probability
    `background_share`, and otherwise to its object.
    """
    for name, share in (("sky", sky), ("background_share", background_share)):
        if not 0 < share < 1:
            raise UserError(f"{name} must be strictly between 0 and 1; got {share}")
    one_hot = torch.eye(4, dtype=torch.float64)
    objects, backgrounds = one_hot.repeat_interleave(4, dim=0), one_hot.repeat(4, 1)  # [16, 4] each
    posterior = torch.cat([(1 - background_share) * objects, background_share * backgrounds], dim=1)
    marginal = backgrounds @ one_hot.new_tensor([sky, *[(1 - sky) / 3] * 3]) / 4
    return LatentClasses.from_posterior(posterior, marginal)


def similarities(model: LatentClasses) -> dict[str, Tensor]:
    """[X, X] by three weightings of the posteriors.

    IPW divides by each class's probability. The gate drops a class whose prevalence, the share of images
    that have any of it, is over one half.
    """
    posterior = model.posterior
    is_open = model.marginal @ (posterior > 0).double() <= 0.5 + 1e-9
    return {
        "dot product": posterior @ posterior.T,
        "IPW": similarity(posterior, posterior, model.prior),
        "hard gate": (posterior * is_open) @ posterior.T,
    }


def findings() -> list[Finding]:
    """Appendix C's identity on random latent class models."""
    generator = torch.Generator().manual_seed(0)
    error = plain_error = 0.0
    for _ in range(20):
        table = torch.rand(30, 6, generator=generator, dtype=torch.float64) ** 4
        prior = torch.rand(6, generator=generator, dtype=torch.float64) + 0.01
        model = LatentClasses(prior / prior.sum(), table / table.sum(dim=0))
        error = max(error, (similarities(model)["IPW"] - model.ratio).abs().max().item())
        plain_error = max(plain_error, (optimum(model) @ optimum(model).T - model.ratio).abs().max().item())
    return [
        Finding(
            source="Definition 4.4, Appendix C",
            statement="The odds that two images are a positive pair follow the dot product of their class "
            "posteriors, with each term divided by its class's probability.",
            holds=error < 1e-10,
            evidence=f"The two sides differ by at most {error:.0e}; the plain dot product of Eq. 2's "
            f"features is already this sum (to {plain_error:.0e}), so ideal NCL needs no reweighting.",
            scale="20 random models of 30 images and 6 classes",
            chapter="ipw",
        )
    ]


PREVALENCES = tuple(step / 20 for step in range(2, 20))
BACKGROUND_SHARES = (0.4, 0.5, 0.6, 0.7, 0.75)
QUERY = "bird, sky"
NEIGHBOURS = ("bird, grass", "plane, sky", "plane, grass")


def _thumbnail(picture: str) -> str:
    thing, background = picture.split(", ")
    indices = torch.tensor([[scenes.OBJECTS.index(thing)], [scenes.BACKGROUNDS.index(background)]])
    image = scenes.render(indices[0], indices[1], torch.Generator().manual_seed(0))[0]
    return data_url(image)


def ipw_explorer() -> Explorer:
    """Sliders `prevalence` and `background_share`."""
    query, neighbours = PICTURES.index(QUERY), [PICTURES.index(picture) for picture in NEIGHBOURS]

    def state(background_share: float, prevalence: float) -> dict[str, object]:
        tables = similarities(world(prevalence, background_share))
        return {name: table[query, neighbours] for name, table in tables.items()}

    def percent(name: str, label: str, stops: tuple[float, ...], start: float) -> Slider:
        return Slider(name, label, stops, start, [f"{stop:.0%}" for stop in stops])

    return explorer(
        "ipw",
        [
            percent("prevalence", "pictures with sky", PREVALENCES, 0.2),
            percent("background_share", "background's share of a picture", BACKGROUND_SHARES, 0.6),
        ],
        {
            "query": QUERY,
            "neighbours": NEIGHBOURS,
            "thumbnails": {picture: _thumbnail(picture) for picture in (QUERY, *NEIGHBOURS)},
            "prevalences": PREVALENCES,
            "states": [
                [state(share, prevalence) for prevalence in PREVALENCES] for share in BACKGROUND_SHARES
            ],
        },
    )
