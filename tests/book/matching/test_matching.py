import math

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book.matching import circle, findings, ica
from bayesncl_book.studies import matching as study
from bayesncl_lite.config import MATCHING_OBJECTIVES
from bayesncl_lite.model import Encoder
from bayesncl_lite.parts.objectives import latent, logdet_entropy, matching_loss, training_loss

every_objective = pytest.mark.parametrize("objective", MATCHING_OBJECTIVES)


def test_ica_unmixes_known_sources():
    sources = torch.distributions.Laplace(0.0, 1.0).sample((3000, 3))
    mixing = torch.tensor([[1.0, 0.8, 0.6], [0.7, 1.0, -0.8], [-0.6, 0.9, 1.0]])
    product = (ica.unmix(sources @ mixing.T) @ mixing).abs()
    assert sorted(product.argmax(dim=1).tolist()) == [0, 1, 2]
    assert (product.amax(dim=1) > 0.9 * product.sum(dim=1)).all()


def test_ica_refuses_mixtures_that_lost_a_source():
    with pytest.raises(bl.UserError, match="rank"):
        ica.unmix(torch.randn(50, 1).expand(-1, 2))


@pytest.mark.parametrize("temperature", [0.1, 0.5])
def test_sphere_kernel_mi_is_info_nce_plus_a_constant(temperature):
    z1, z2 = torch.randn(2, 12, 5, dtype=torch.float64)
    constant = -math.log(23) - 5 / 2 * math.log(2 * math.pi * temperature)
    torch.testing.assert_close(
        matching_loss(z1, z2, "sphere-kernel-mi", temperature),
        bl.losses.info_nce(z1, z2, temperature) + constant,
    )


def test_variance_and_covariance_terms_are_the_logdet_to_second_order():
    def error(correlation):
        rows = findings.correlated_rows(correlation)
        return (logdet_entropy(rows) - findings.variance_covariance_entropy(rows)).item()

    assert error(0.002) / error(0.001) == pytest.approx(8, rel=0.02)


@pytest.mark.parametrize("objective", ["plane-logdet", "plane-logdet-mi"])
def test_best_stretch_of_a_gaussian_pair(objective):
    x, slopes = findings.correlated_rows(0.8, dimensions=2), torch.linspace(1, 2, 51)
    values = torch.stack([matching_loss(*(w * x).chunk(2, dim=1), objective) for w in slopes])
    assert slopes[values.argmin()].item() == pytest.approx((0.5 / 0.2) ** 0.5, abs=0.03)


def test_mutual_information_has_no_gradient_only_for_an_invertible_encoder():
    assert findings.joint_marginal_gap(outputs=6) < 1e-9
    assert findings.joint_marginal_gap(outputs=2) > 0.02


def test_the_lossy_gap_is_the_same_at_every_call():
    median, low, high = first = findings.lossy_gaps()
    torch.randn(1)
    assert findings.lossy_gaps() == first and 0.02 < low < median < high


@every_objective
def test_aligned_and_spread_beats_collapsed_and_unpaired(objective):
    z1, other = torch.randn(2, 64, 4)
    z2 = z1 + 0.2 * torch.randn(64, 4)
    good = matching_loss(z1, z2, objective)
    assert good < matching_loss(torch.ones(64, 4), torch.ones(64, 4), objective) < math.inf
    assert good < matching_loss(z1, other, objective)
    torch.testing.assert_close(good, matching_loss(z2, z1, objective))
    assert torch.isclose(good, matching_loss(3 * z1, 3 * z2, objective)) == objective.startswith("sphere")


def test_the_twelve_have_different_gradients():
    z = torch.randn(2, 16, 4, requires_grad=True)
    gradients = [torch.autograd.grad(matching_loss(*z, name), z)[0].flatten() for name in MATCHING_OBJECTIVES]
    assert torch.pdist(torch.stack(gradients)).min() > 1e-2


@every_objective
def test_closed_gates_and_more_dimensions_than_rows_give_finite_gradients(objective):
    z = torch.randn(2, 8, 32).relu()
    z[:, :5] = 0
    (gradient,) = torch.autograd.grad(matching_loss(*z.requires_grad_(), objective), z)
    assert gradient.isfinite().all() and gradient.any()


@every_objective
def test_loss_reads_no_value_from_the_device(objective):
    z = torch.empty(2, 8, 4, device="meta", requires_grad=True)  # any read of a meta tensor raises
    matching_loss(*z, objective).backward()
    assert z.grad.shape == z.shape


@pytest.mark.parametrize("method", ["cl", "ncl", "topk", "bayesncl"])
def test_the_plane_uses_unnormalised_rectified_masked_features(tiny, method):
    config = tiny.replace(method=method, objective="plane-knn", prior=0.2)
    model = Encoder.of(config)
    encoding = model(torch.rand(16, 3, 32, 32))
    direct = (encoding.u if method == "cl" else bl.gates.non_negative(encoding.u)) * encoding.mask / 16**0.5
    torch.testing.assert_close(latent(encoding, config), direct)
    heads = [*model.head.projector.parameters(), *(model.head.gate.parameters() if model.head.gate else ())]
    torch.testing.assert_close(
        torch.autograd.grad(training_loss(encoding, config), heads, retain_graph=True),
        torch.autograd.grad(matching_loss(*direct.chunk(2), "plane-knn"), heads),
        atol=1e-4,
        rtol=1e-3,
    )


@pytest.mark.parametrize(
    "arm", ["plane-kernel", "plane-logdet-mi", "sphere-knn", "bayesncl-sphere-logdet-mi"]
)
def test_an_arm_trains_and_is_measured(tiny, tmp_path, arm):
    tiny = tiny.replace(epochs=8)  # after three, rounding decides whether the features have spread
    run = bl.train(tiny, out=tmp_path, progress=False, **study.ARMS[arm])
    measured = study.measure(run)
    assert run.history.loss.iloc[-1] < run.history.loss.iloc[0]
    assert 1.5 < measured["effective_rank"] <= 16
    assert 1 > measured["eigenvalue_1"] > measured["eigenvalue_4"] > 0 and "eigenvalue_24" not in measured


def test_effective_rank_counts_equal_directions():
    features = torch.cat([findings.correlated_rows(0.0, dimensions=5), torch.ones(256, 3)], dim=1)
    assert study.effective_rank(features) == pytest.approx(5)


def test_the_circle_goes_from_collapse_to_uniform():
    assert circle.arcs_used(circle.settle("knn", [0, 10])).tolist() == [1, circle.ARCS]


def test_misalignment_on_the_circle_is_the_mean_over_pairs():
    angles = torch.randn(circle.CLASSES, 3)
    distances = 2 - 2 * (angles[:, :, None, None] - angles).cos()
    same_class = distances.diagonal(dim1=0, dim2=2).mean()
    expected = (1 - circle.STRAY) * same_class + circle.STRAY * distances.mean()
    torch.testing.assert_close(circle.misalignment(angles), expected)


@pytest.mark.parametrize(
    ("rows", "objective", "temperature", "cause"),
    [(4, "torus-knn", 0.2, "objective"), (5, "plane-knn", 0.2, "views"), (4, "plane-knn", 0, "temperature")],
)
def test_bad_input_is_refused(rows, objective, temperature, cause):
    with pytest.raises(bl.UserError, match=cause):
        matching_loss(torch.randn(4, 3), torch.randn(rows, 3), objective, temperature)
