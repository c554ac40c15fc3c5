"""Read a dot's position, with its uncertainty, from a trained encoder and Kalman filter."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy import stats
from torch import Tensor

from bayesncl_book.notebook import explorer
from bayesncl_book.prediction.fitting import Fit, affine_fit
from bayesncl_book.prediction.predictors import KalmanPredictor
from bayesncl_book.prediction.sequences import moving_dots
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.system import UserError

LEVEL = 0.95
RADIUS = float(stats.chi2.ppf(LEVEL, df=2)) ** 0.5  # of the ellipse that holds this share, in deviations


class Track(NamedTuple):
    """Where the filter believes the dot to be, in pixels."""

    mean: Tensor  # [B, T, 2]
    covariance: Tensor  # [T, 2, 2]

    def covers(self, truth: Tensor) -> Tensor:
        """[B, T]: whether the true position lies in the 95% ellipse."""
        error = truth - self.mean
        return torch.einsum("bti,tij,btj->bt", error, self.covariance.inverse(), error) <= RADIUS**2

    def ellipses(self, video: int, points: int = 33) -> Tensor:
        """[T, points, 2]: the outline of each step's 95% ellipse."""
        angle = torch.linspace(0, 2 * torch.pi, points)
        circle = RADIUS * torch.stack([angle.cos(), angle.sin()], dim=1)
        return self.mean[video, :, None] + circle @ torch.linalg.cholesky(self.covariance).mT


def track(model: Fit, videos: Tensor, hidden: Sequence[int] = ()) -> Track:
    """Follow the dot in videos [B, T, D] without the frames in `hidden`.

    True positions enter only through one affine map, fitted on the first half of `model.test`.
    """
    predictor = model.predictor
    if not isinstance(predictor, KalmanPredictor):
        raise UserError("tracking needs a Kalman filter: fit the task dots")
    shown = len(predictor.centre)
    known, positions = (part.chunk(2)[0] for part in model.test)
    weight, bias = affine_fit(predictor.filter(model.encoder(known)).state[..., :shown], positions)
    beliefs = predictor.filter(model.encoder(videos), hidden)
    covariance = weight.T @ beliefs.state_covariance[:, :shown, :shown] @ weight
    return Track(beliefs.state[..., :shown] @ weight + bias, covariance)


FRAMES, FIRST_HIDDEN = 24, 8
GAPS = tuple(range(13))
SHOWN, COUNTED = 5, 1_000  # videos


def tracking_explorer(model: Fit) -> Explorer:
    """Sliders `hidden` and `video`, for a model fitted to the task `dots`."""
    videos, truth = moving_dots(COUNTED, FRAMES, torch.Generator().manual_seed(2**31))

    def state(gap: int) -> dict[str, object]:
        path, frame = track(model, videos, range(FIRST_HIDDEN, FIRST_HIDDEN + gap)), FIRST_HIDDEN + gap - 1
        return {
            "frame": frame,
            "mean": path.mean[:SHOWN],
            "band": 1.96 * path.covariance[:, 0, 0].sqrt(),
            "ellipse": [path.ellipses(video)[frame] for video in range(SHOWN)],
            "radius": RADIUS * path.covariance[frame].det() ** 0.25,
            "covered": path.covers(truth)[:, frame].float().mean(),
        }

    sliders = [Slider("hidden", "frames hidden", GAPS, 3), Slider("video", "video", range(1, SHOWN + 1), 1)]
    data = {"first": FIRST_HIDDEN, "counted": COUNTED, "truth": truth[:SHOWN], "states": [*map(state, GAPS)]}
    return explorer("tracking", sliders, data)
