"""The benchmarks run and report. Speeds are not asserted: tests share the machine."""

import json
import os
import subprocess
import sys

import pytest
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
