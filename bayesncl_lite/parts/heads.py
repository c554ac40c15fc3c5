"""A user's module as a head."""

from torch import Tensor, nn

from .. import gates
from ..config import Config
from ..gates import Encoding
from ..head import Head
from ..losses import widen
from ..system import UserError, described

HISTORY_NAMES = {
    "epoch",
    "loss",
    "contrastive",
    "kl",
    "gates_open",
    "passed",
    "density",
    "skipped",
    "seconds",
}


class RegisteredHead(Head):
    """A user's module, which gives features [N, K], or those and a dict of extra losses."""

    def __init__(self, module: nn.Module, width: int, config: Config) -> None:
        super().__init__(width, config.standardise and config.frozen, config.temperature)
        self.projector, self.label = module, f"the head {config.head!r}"

    def forward(self, h: Tensor) -> Encoding:
        output = self.projector(self.standardise(h))
        u, extra = output if type(output) is tuple and len(output) == 2 else (output, {})
        if not (isinstance(u, Tensor) and u.ndim == 2 and len(u) == len(h) and isinstance(extra, dict)):
            wanted = f"features [{len(h)}, K], or those and a dict of losses"
            raise UserError(f"{self.label} must return {wanted}; got {described(output)}")
        for name, loss in extra.items():
            if not (isinstance(loss, Tensor) and loss.ndim == 0):
                raise UserError(f"the loss {name!r} of {self.label} must be a scalar; got {described(loss)}")
            if name in HISTORY_NAMES:
                raise UserError(
                    f"the history has a column {name!r}, so {self.label} needs a new name for its loss"
                )
        return gates.ungated(h, widen(u))._replace(losses={str(k): x.float() for k, x in extra.items()})
