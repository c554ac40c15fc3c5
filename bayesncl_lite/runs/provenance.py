"""Which code decides the outcome of a run."""

from .. import gates, losses, metrics, model, optim, step
from ..backbones import networks, pretrained
from ..config import OBJECTIVES, Config
from ..data import pairs, views
from ..matching import entropy, objectives, remedies
from ..scoring import controls, dynamics
from ..system import hardware, shortcuts
from ..system.fingerprint import fingerprint
from . import features, fitting
from .parts import own_parts


def training_code(config: Config) -> str:
    """A fingerprint of the code that trains `config`, as it is loaded in this process."""
    method = (losses, gates, shortcuts, model, step, optim, metrics, entropy, objectives, remedies)
    loop = (networks, pretrained, views, pairs, features, fitting, dynamics, controls, hardware.seeded)
    chosen = (
        gates.METHODS[config.method],
        gates.GATES[config.gate],
        config.backbone_kind,
        OBJECTIVES[config.objective],
    )
    return fingerprint(method, loop, chosen, sorted(own_parts(config).items()))
