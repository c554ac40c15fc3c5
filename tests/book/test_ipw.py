import pytest
import torch

from bayesncl_book import ipw, ncl
from bayesncl_book.ipw import ipw_explorer
from bayesncl_lite import UserError

QUERY, SAME_OBJECT, SAME_SKY = map(ipw.PICTURES.index, ("bird, sky", "bird, grass", "plane, sky"))


def test_ipw_similarity_is_the_density_ratio():
    model = ipw.world(0.7)
    joint = sum(
        prior * torch.outer(own, own) for prior, own in zip(model.prior, model.likelihood.T, strict=True)
    )
    ratio = joint / torch.outer(joint.sum(dim=0), joint.sum(dim=0))
    torch.testing.assert_close(ipw.similarity(model.posterior, model.posterior, model.prior), ratio)


def test_the_dot_product_of_eq_2_is_already_ipw():
    model = ipw.world(0.7)
    torch.testing.assert_close(ncl.optimum(model) @ ncl.optimum(model).T, ipw.similarities(model)["IPW"])


@pytest.mark.parametrize(("name", "flip"), [("IPW", 0.375), ("hard gate", 0.5)])
def test_the_ranking_flips_where_the_algebra_says(name, flip):
    below, above = (ipw.similarities(ipw.world(flip + step))[name][QUERY] for step in (-0.01, 0.01))
    assert below[SAME_SKY] > below[SAME_OBJECT] and above[SAME_SKY] < above[SAME_OBJECT]


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="never active"):
        ipw.similarity(torch.eye(2), torch.eye(2), torch.tensor([0.5, 0]))
    with pytest.raises(UserError, match="sky must be"):
        ipw.world(1.0)


def test_the_finding_follows_the_weights(monkeypatch):
    assert ipw.findings()[0].holds
    monkeypatch.setattr(ipw, "similarity", lambda first, second, prevalence: first @ second.T)
    assert not ipw.findings()[0].holds


def test_the_explorer_flips_ipw_and_the_gate_but_not_the_dot_product():
    rare, *_, common = ipw_explorer().data["states"][2]
    assert rare["dot product"] == common["dot product"]
    for name in ("IPW", "hard gate"):
        assert rare[name][0] < rare[name][1] and common[name][0] > common[name][1]
