import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import bayesncl_lite as bl
from bayesncl_lite import UserError, gates, losses
from bayesncl_lite.model import Encoder

seeds = st.integers(0, 10_000)


def random(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


class Fixed(torch.nn.Module):
    def __init__(self, output):
        super().__init__()
        self.output = output

    def forward(self, _):
        return self.output


def step_on(config, u, logits):
    """The package's own forward pass and objective, with the heads' outputs given."""
    model = Encoder.of(config)
    model.head.projector, model.head.gate = Fixed(u), Fixed(logits)
    encoding = model.head(torch.zeros(len(u), model.head.width))
    (loss := model.head.loss(encoding)).backward()
    return loss, model.head.contrastive(encoding), model.head.kl(encoding)


def test_step_matches_the_reference(expected, tiny):
    case = expected["step"]
    u, logits = (torch.tensor(case[key], requires_grad=True) for key in ("projections", "gate_logits"))
    config = tiny.replace(**{key: case[key] for key in ("temperature", "prior", "kl_weight")})
    _, contrastive, kl = step_on(config, u, logits)
    got = {"info_nce": contrastive, "kl": kl, "grad_projections": u.grad, "grad_gate_logits": logits.grad}
    for key, value in got.items():
        torch.testing.assert_close(value, torch.tensor(case[key]), atol=1e-5, rtol=0)


@given(seeds, st.integers(1, 6), st.integers(1, 8), st.floats(0.05, 2))
def test_info_nce_matches_a_loop(seed, n, k, temperature):
    z = random(seed, 2 * n, k).requires_grad_()
    rows = [row / row.norm() for row in z]
    total = 0
    for i, anchor in enumerate(rows):
        others = sum((anchor @ row / temperature).exp() for j, row in enumerate(rows) if j != i)
        total = total - ((anchor @ rows[(i + n) % (2 * n)] / temperature).exp() / others).log() / (2 * n)
    loss = losses.info_nce(z[:n], z[n:], temperature)
    torch.testing.assert_close(loss, total)
    torch.testing.assert_close(*(torch.autograd.grad(value, z)[0] for value in (loss, total)))


@given(seeds, st.integers(1, 5), st.integers(1, 6), st.floats(0.001, 0.999))
def test_kl_matches_a_loop(seed, n, k, prior):
    alpha = (4 * random(seed, n, k)).sigmoid()
    p, total = min(max(prior, 0.01), 0.99), 0
    for value in alpha.flatten().tolist():
        a = min(max(value, 0.01), 0.99)
        total += (a * math.log(a / p) + (1 - a) * math.log((1 - a) / (1 - p))) / n
    assert losses.bernoulli_kl(alpha, prior).item() == pytest.approx(total, abs=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("temperature", [0.2, 1e-3, 1e-4])
@pytest.mark.parametrize("gate", ["ste", "gumbel", "soft"])
@pytest.mark.parametrize("state", ["some rows closed", "all closed", "saturated", "silent features"])
def test_loss_and_gradients_stay_finite(tiny, dtype, temperature, gate, state):
    u, logits = torch.randn(2, 16, 16)
    if state == "some rows closed":
        logits[::3] = -5
    elif state == "all closed":
        logits = -logits.abs()
    elif state == "saturated":
        logits = 1e4 * logits.sign()
    else:
        u[::2] = -u[::2].abs()
    u, logits = (x.to(dtype).requires_grad_() for x in (u, logits))
    loss, *_ = step_on(tiny.replace(temperature=temperature, gate=gate), u, logits)
    assert loss.isfinite() and u.grad.isfinite().all() and logits.grad.isfinite().all()


@pytest.mark.parametrize("stop_gradient", [True, False])
def test_kl_reaches_the_backbone_only_without_the_stop_gradient(tiny, stop_gradient):
    model = Encoder.of(tiny.replace(stop_gradient=stop_gradient))
    model.head.kl(model(torch.rand(8, 3, 32, 32))).backward()
    assert all(p.grad.any() for p in model.head.gate.parameters())
    assert all(p.grad is None for p in model.backbone.parameters()) == stop_gradient


def test_non_negative_has_relus_value_and_gelus_gradient():
    u = torch.linspace(-3, 3, 61, requires_grad=True)
    assert torch.equal(gates.non_negative(u), F.relu(u))
    torch.testing.assert_close(*(torch.autograd.grad(f(u).sum(), u)[0] for f in (gates.non_negative, F.gelu)))


def test_straight_through_is_hard_with_an_identity_gradient():
    alpha = torch.tensor([0.1, 0.5, 0.51, 0.9], requires_grad=True)
    mask = gates.straight_through(alpha)
    mask.backward(torch.tensor([1.0, 2, 3, 4]))
    assert mask.tolist() == [0, 0, 1, 1] and alpha.grad.tolist() == [1, 2, 3, 4]


def test_one_gumbel_draw_opens_a_gate_more_often_than_alpha_says():
    assert gates.gumbel(torch.zeros(100_000)).mean().item() == pytest.approx(1 - math.exp(-1), abs=0.005)


def test_top_k_keeps_the_largest():
    assert gates.top_k(torch.tensor([[0.1, 0.7, 0.0, 0.4]]), 2).tolist() == [[0, 1, 0, 1]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: losses.info_nce(torch.ones(2, 3), torch.ones(3, 3), 0.2), "views"),
        (lambda: losses.info_nce(torch.ones(2, 3), torch.ones(2, 3), 0), "temperature"),
        (lambda: losses.bernoulli_kl(torch.ones(2, 3), 1.5), "prior"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(UserError, match=cause):
        call()


def test_a_gated_head_adds_an_encodings_extra_losses():
    head = bl.GatedHead(8, hidden=8, dimensions=8)
    encoding = head(torch.randn(8, 8))
    plain = head.loss(encoding)
    torch.testing.assert_close(
        head.loss(encoding._replace(losses={"mine": torch.tensor(100.0)})), plain + 100
    )
    assert head.terms.keys() == {"contrastive", "kl", "mine"}


def test_top_k_refuses_more_entries_than_a_row_has():
    with pytest.raises(bl.UserError, match="cannot keep 5 of a row's 4"):
        bl.gates.top_k(torch.rand(2, 4), 5)
