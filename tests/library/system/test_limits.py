"""Sizes that cannot fit are refused, and memory is given back."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import bayesncl_lite as bl


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        (["--hidden", 10_000_000], "131,072"),
        (["--hidden", 100_000, "--dimensions", 100_000], "536,870,912"),
        (["--train-size", 10**9], "2,000,000"),
        (["--image-size", 10**5], "2,048"),
        (["--train-size", 16_500, "--test-size", 10, "--batch-size", 25_000], "16,384"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_against_a_limit(refused, tmp_path, flags, limit):
    assert limit in refused("train", "--out", tmp_path / "run", *flags) and not (tmp_path / "run").exists()


def test_a_huge_class_number_is_refused():
    with pytest.raises(bl.UserError, match="67,108,864, the limit"):
        bl.metrics.interpretability(torch.ones(2, 3), torch.tensor([0, 10**9]))


def test_sizes_are_refused_before_any_work(tiny, tmp_path):
    many = {"views": torch.rand(1200, 2, 4), "labels": torch.arange(1200) // 2}
    with pytest.raises(bl.UserError, match="600 classes.* times 131072 features"):
        bl.train(tiny, data=many, dimensions=2**17, hidden=2, on_epoch=lambda row: 1 / 0)
    with pytest.raises(bl.UserError, match="not 8,192 x 131,072; lower hidden"):
        bl.train(tiny, data={"views": torch.rand(10, 2, 8192)}, hidden=2**17)
    with pytest.raises(bl.UserError, match="32768 columns of embeddings times 32768 features"):
        bl.audit(torch.rand(4, 2**15), embeddings=torch.rand(4, 2**15))


def test_a_failed_allocation_names_the_settings_to_lower(tiny, forgetting_parts):
    bl.register("gate", "greedy", lambda logits, training: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(bl.UserError, match="not enough memory; lower batch_size"):
        bl.train(tiny, gate="greedy")


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's memory counters")
def test_freed_memory_is_kept_only_while_training():
    done = python(
        "import torch\n"
        "from bayesncl_lite.system import hardware\n"
        "def own(): return int(open('/proc/self/status').read().split('RssAnon:')[1].split()[0]) / 1024\n"
        "def churn(): [torch.ones(2**22) for _ in range(25)]\n"
        "start = own()\n"
        "with hardware.tuned(torch.device('cpu')): churn(); print(own() - start)\n"
        "print(own() - start)"
    )
    during, after = map(float, done.stdout.split())
    assert during > 300 and after < 50  # MB
