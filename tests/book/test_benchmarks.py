"""The benchmarks run and report. Speeds are not asserted: tests share the machine."""

import json
import os
import runpy
import subprocess
import sys

import pytest
import torch
from conftest import ROOT

import bayesncl_lite as bl
from bayesncl_book.studies import acceleration
from bayesncl_book.studies.cost import flops_per_pair
from bayesncl_lite.runs.accelerated import Accelerated
from bayesncl_lite.system import hardware

BENCHMARKS = ROOT / "benchmarks"


def figures(script, *flags, env=None):
    result = subprocess.run(
        [sys.executable, BENCHMARKS / script, "--json", *flags], capture_output=True, text=True, env=env
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_the_quick_benchmark_reports_our_speed():
    assert figures("speed.py", "--quick")["mflop_per_pair"] == pytest.approx(
        flops_per_pair(bl.Config.preset("lite")) / 1e6, rel=0.01
    )


def test_the_gpu_check_runs_from_a_bare_checkout(tmp_path):
    for name in ("IPython", "anywidget", "bs4", "hatchling", "playwright"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    flags = ("--device", "cpu", "--preset", "smoke", "--steps", "1")
    assert figures("gpu.py", *flags, env=os.environ | {"PYTHONPATH": str(tmp_path)})["chosen"] == "eager"


@pytest.mark.parametrize("faulty", [False, True])
def test_the_gpu_check_passes_over_a_variant_with_wrong_values(tiny, monkeypatch, faulty):
    class Learner(Accelerated):
        def encode(self, views):
            return super().encode(views.flip(1) if faulty and self.config.compile else views)

    monkeypatch.setattr(hardware, "compiled", lambda function, *_: function)
    monkeypatch.setattr(acceleration, "Accelerated", Learner)
    monkeypatch.setattr(acceleration, "_pairs_per_second", lambda config, *_: 1.0 + config.compile)
    found = acceleration.examine(tiny.replace(compile=True))
    assert (found["chosen"], "compiled_fault" in found) == ("eager" if faulty else "compiled", faulty)


@pytest.mark.parametrize(
    ("side", "settings", "replaced"),
    [
        (4, {}, True),
        (2, {}, True),
        (2, {"stride": 2}, True),
        (1, {}, True),
        (1, {"stride": 2}, True),
        (8, {}, False),
        (2, {"padding": 2}, False),
        (4, {"stride": 2}, False),
        (4, {"groups": 2}, False),
        (4, {"bias": True}, False),
    ],
)
def test_the_shorter_convolutions_have_the_outputs_and_gradients_of_pytorchs(side, settings, replaced):
    forward = runpy.run_path(BENCHMARKS / "winograd.py")["forward"]
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(64, 256, 3, **{"padding": 1, "bias": False} | settings)
    x = torch.randn(32, 64, side, side, requires_grad=True)
    ours, theirs = forward(layer, x), layer(x)
    assert ("Convolution" not in ours.grad_fn.name()) == replaced
    assert ours.shape == theirs.shape
    upstream = torch.randn_like(theirs)
    found, expected = ([y, *torch.autograd.grad(y, [x, layer.weight], upstream)] for y in (ours, theirs))
    for a, b in zip(found, expected, strict=True):
        assert (a - b).norm() < 1e-4 * b.norm()  # bf16 alone rounds by 4e-3
