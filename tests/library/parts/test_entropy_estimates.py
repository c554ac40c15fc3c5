import math

import pytest
import torch
from scipy import spatial, special, stats

from bayesncl_lite import UserError
from bayesncl_lite.parts.objectives import kernel_entropy, knn_entropy, logdet_entropy

NORMAL = math.log(2 * math.pi * math.e) / 2
ESTIMATES = {"kernel": lambda z: kernel_entropy(z, 0.05), "knn": knn_entropy, "logdet": logdet_entropy}
every_estimate = pytest.mark.parametrize("estimate", ESTIMATES.values(), ids=ESTIMATES)


@every_estimate
def test_entropy_of_a_correlated_gaussian(estimate):
    rows = torch.randn(2000, 2) @ torch.tensor([[1.0, 0.5], [0.0, 0.8]]) + 5
    assert estimate(rows).item() == pytest.approx(2 * NORMAL + math.log(0.8), abs=0.08)


@pytest.mark.parametrize("name", ["kernel", "knn"])
def test_entropy_of_a_uniform_and_a_laplace_density(name):
    assert ESTIMATES[name](10 * torch.rand(2000, 1)).item() == pytest.approx(math.log(10), abs=0.06)
    laplace = torch.distributions.Laplace(0.0, 1.0).sample((2000, 1))
    assert ESTIMATES[name](laplace).item() == pytest.approx(1 + math.log(2), abs=0.08)


def test_logdet_overestimates_a_uniform_density_by_the_known_amount():
    assert logdet_entropy(torch.rand(5000, 1)).item() == pytest.approx(NORMAL - math.log(12) / 2, abs=0.02)


def test_estimates_match_scipy():
    rows = torch.randn(30, 3, dtype=torch.float64)
    x = rows.numpy()
    densities = [stats.multivariate_normal(x[i], 0.3).pdf(x[torch.arange(30) != i]).mean() for i in range(30)]
    assert kernel_entropy(rows, 0.3).item() == pytest.approx(-sum(map(math.log, densities)) / 30)

    radii = spatial.KDTree(x).query(x, k=3)[0][:, 2]  # the first neighbour is the row itself
    volume = sum(math.log(4 / 3 * math.pi * r**3) for r in radii) / 30
    assert knn_entropy(rows, k=2).item() == pytest.approx(special.digamma(30) - special.digamma(2) + volume)

    gaussian = stats.multivariate_normal(cov=(rows.T.cov() + 0.5 * torch.eye(3)).numpy())
    assert logdet_entropy(rows, ridge=0.5).item() == pytest.approx(gaussian.entropy())


@every_estimate
def test_leading_dimensions_are_separate_samples(estimate):
    rows = torch.randn(3, 20, 2)
    torch.testing.assert_close(estimate(rows), torch.stack([estimate(sample) for sample in rows]))


@every_estimate
def test_gradient_matches_finite_differences(estimate):
    assert torch.autograd.gradcheck(estimate, torch.randn(8, 2, dtype=torch.float64, requires_grad=True))


def test_a_singular_covariance_has_no_entropy():
    assert logdet_entropy(torch.ones(5, 2)) == -math.inf


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: knn_entropy(torch.randn(3, 2)), "4 or more"),
        (lambda: knn_entropy(torch.randn(9, 2), k=0), "k must"),
        (lambda: kernel_entropy(torch.randn(9, 2), 0), "variance"),
        (lambda: logdet_entropy(torch.randn(9)), r"\[n, d\]"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(UserError, match=cause):
        call()
