import pytest
import torch
from torch.distributions import MultivariateNormal

from bayesncl_book.matching import findings
from bayesncl_book.prediction import sequences
from bayesncl_book.prediction import study as prediction_study
from bayesncl_book.prediction.fitting import affine_r2, fit, predictive_loss
from bayesncl_book.prediction.kalman import LinearSystem, kalman_filter
from bayesncl_book.prediction.predictors import KalmanPredictor, NetworkPredictor
from bayesncl_book.prediction.tracking import Track, track
from bayesncl_book.studies import records
from bayesncl_lite import UserError


@pytest.fixture(scope="module")
def dots():
    return fit("dots", "knn", seed=7, steps=250)


def test_filter_reaches_the_closed_form_variance_of_a_random_walk():
    q, v, one = 0.1, 0.5, torch.eye(1)
    beliefs = kalman_filter(torch.randn(1, 40, 1), LinearSystem(one, q * one, one, v * one, one))
    assert beliefs.state_covariance[-1].item() == pytest.approx(((q**2 + 4 * q * v) ** 0.5 - q) / 2, rel=1e-5)


@pytest.mark.parametrize("hidden", [(), (1, 3)])
def test_filter_equals_conditioning_one_large_gaussian(hidden):
    def covariance(size):
        factor = torch.randn(size, size).double()
        return factor @ factor.T + 0.1 * torch.eye(size)

    a, b = 0.5 * torch.randn(3, 3).double(), torch.randn(2, 3).double()
    system = LinearSystem(a, covariance(3), b, covariance(2), covariance(3))
    observations = torch.randn(5, 4, 2).double()
    beliefs = kalman_filter(observations, system, hidden)

    # Four states are a linear map of the first state and three kicks.
    power = torch.linalg.matrix_power
    unroll = torch.cat(
        [torch.cat([power(a, max(t - s, 0)) * (s <= t) for s in range(4)], 1) for t in range(4)]
    )
    states = unroll @ torch.block_diag(system.initial, *[system.process_noise] * 3) @ unroll.T
    seen = [t for t in range(4) if t not in hidden]
    readout = torch.kron(torch.eye(4).double()[seen], b)
    joint = readout @ states @ readout.T + torch.block_diag(*[system.observation_noise] * len(seen))
    cross, values = readout @ states[:, -3:], observations[:, seen].flatten(1)

    torch.testing.assert_close(beliefs.state[:, -1], values @ joint.inverse() @ cross)
    torch.testing.assert_close(
        beliefs.state_covariance[-1], states[-3:, -3:] - cross.T @ joint.inverse() @ cross
    )
    stepwise = MultivariateNormal(beliefs.prediction, beliefs.prediction_covariance).log_prob(observations)
    at_once = MultivariateNormal(torch.zeros(len(joint)).double(), joint).log_prob(values)
    torch.testing.assert_close(stepwise[:, seen].sum(dim=1), at_once)


@pytest.mark.parametrize("kind", [KalmanPredictor, NetworkPredictor])
def test_a_prediction_uses_only_the_past(kind):
    predictor, z = kind(2), torch.randn(1, 5, 2, requires_grad=True)
    (gradient,) = torch.autograd.grad(predictor(z).loc[:, 2].sum(), z)  # the prediction of step 3
    assert gradient[:, 2].all() and not gradient[:, 3:].any()


@pytest.mark.parametrize("kind", [KalmanPredictor, NetworkPredictor])
def test_frozen_entropy_has_the_gradient_of_a_detached_target(kind):
    predictor, z = kind(2), (0.1 * torch.randn(6, 5, 2)).requires_grad_()
    inputs = [z, *predictor.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(predictive_loss(z, predictor, "stop-gradient"), inputs),
        torch.autograd.grad(-predictor(z).log_prob(z[:, 1:].detach()).mean(), inputs),
    )


def test_frozen_entropy_has_the_true_gradient_only_with_the_right_predictor():
    assert findings.stop_gradient_gap(believed=0.9) < 1e-9
    assert findings.stop_gradient_gap(believed=0.8) > 0.1


def test_only_an_affine_warp_costs_nothing():
    assert findings.warp_cost(lambda s: 1 - 3 * s) == pytest.approx(0, abs=1e-9)
    # exp(s) is log-normal: its mean conditional variance is e^2 - e^(2 - noise), and E log slope is 0.
    expected = ((torch.e**2 - torch.e**1.81) / torch.tensor(0.19)).log().item() / 2
    assert findings.warp_cost(torch.exp) == pytest.approx(expected, rel=1e-5)


def test_the_dot_is_drawn_where_the_truth_says():
    videos, truth = sequences.moving_dots(100, 4, torch.Generator().manual_seed(0))
    brightest = videos.argmax(dim=-1)
    pixel = torch.stack([brightest % 10, brightest // 10], dim=-1) - 4.5
    assert (pixel - truth).abs().mean() < 0.4


def test_r2_is_scored_on_rows_that_the_map_did_not_see():
    truth = torch.randn(200, 2)
    assert affine_r2(truth @ torch.tensor([[1.0, 2.0], [0.0, -1.0]]) + 3, truth) == pytest.approx(1)
    assert affine_r2(torch.randn(200, 50), truth) < 0


def test_training_finds_the_dot(dots):
    before, after = dots.history.iloc[0], dots.history.iloc[-1]
    assert before.r2 < 0.5 and after.r2 > 0.95
    assert after.cosine > before.cosine + 0.4


def test_training_undoes_the_swirl():
    model = fit("swirl", "knn", seed=7, steps=600)
    assert affine_r2(*model.test) < 0.7 and model.history.r2.iloc[-1] > 0.95


def test_features_collapse_without_entropy():
    scale = fit("swirl", "none", seed=7, steps=100).history.scale
    assert scale.iloc[-1] < scale.iloc[0] / 5


def test_ellipses_widen_without_frames_and_hold_the_dot(dots):
    videos, truth = sequences.moving_dots(1000, 8, torch.Generator().manual_seed(1))
    path = track(dots, videos, hidden=(5, 6, 7))
    assert (path.covariance.det()[4:].diff() > 0).all()
    assert 0.9 < path.covers(truth)[:, -1].float().mean() < 0.98


def test_the_drawn_ellipse_is_the_counted_one():
    path = Track(torch.ones(1, 1, 2), torch.tensor([[[2.0, 0.9], [0.9, 0.5]]]))
    outline = path.ellipses(0).transpose(0, 1) - 1
    assert path.covers(1 + 0.99 * outline).all() and not path.covers(1 + 1.01 * outline).any()


def test_the_study_replaces_its_file_with_the_columns_of_the_committed_one(tmp_path):
    path = tmp_path / "prediction.csv"
    path.write_text("stale")
    prediction_study.write(path, seeds=[0], steps=2)
    rows, committed = records.read_file(path), records.read("prediction", "toy").query("seed == 0")
    assert list(rows.columns) == list(committed.columns) and list(rows.arm) == list(committed.arm)
    assert rows.r2_untrained.tolist() == pytest.approx(committed.r2_untrained.tolist(), abs=0.02)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fit("rats", "knn"), "task"),
        (lambda: fit("swirl", "kernel", steps=1), "entropy"),
        (lambda: fit("swirl", "knn", steps=0), "steps"),
        (lambda: track(fit("swirl", "knn", steps=1), torch.zeros(1, 3, 2)), "Kalman"),
        (lambda: kalman_filter(torch.zeros(1, 3, 2), LinearSystem(*[torch.eye(1)] * 5)), "observations"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(UserError, match=cause):
        call()
