"""What the gate costs (the paper's Table 7), from torch's FLOP counter and the benchmark's record."""

import json
from typing import Any

import pandas as pd

from bayesncl_book import Finding
from bayesncl_book.studies import records
from bayesncl_book.studies.cost import forward_flops
from bayesncl_lite.config import Config

PRESETS = {"cifar100": "paper-cifar", "imagenet100": "paper-imagenet100"}


def benchmark(name: str) -> dict[str, Any]:
    """The recorded output of `benchmarks/NAME.py --json`."""
    return json.loads((records.SHIPPED / f"{name}.json").read_text(encoding="utf-8"))


def gate_overhead() -> pd.DataFrame:
    """Forward GFLOP for one image, ours and the paper's, and the paper's minutes, with each ratio."""
    rows = {}
    for dataset, preset in PRESETS.items():
        ours = [forward_flops(Config.preset(preset, method=method)) / 1e9 for method in ("ncl", "bayesncl")]
        rows[dataset, "our GFLOP"] = ours
        for name, metric in (("paper's GFLOP", "gflops"), ("paper's minutes", "minutes")):
            rows[dataset, name] = [
                records.paper_value("speed", dataset, arm, metric) for arm in ("NCL", "BayesNCL")
            ]
    table = pd.DataFrame(rows, index=["NCL", "BayesNCL"]).T
    return table.assign(ratio=table.BayesNCL / table.NCL)


def overhead_findings() -> list[Finding]:
    """Whether the gate adds no more than the paper reports on CIFAR-100, to the nearest percent."""
    ratios, speed = gate_overhead().ratio["cifar100"], benchmark("speed")
    low, high = (speed[f"gate_time_ratio_{end}_quartile"] for end in ("lower", "upper"))
    timed = f"a ResNet-18 step at batch 32, on a CPU, with quartiles of {low:.2f} and {high:.2f}"
    cases = (
        ("operations", ratios["our GFLOP"], ratios["paper's GFLOP"], "ResNet-18's forward pass"),
        ("time", speed["gate_time_ratio"], ratios["paper's minutes"], timed),
    )
    return [
        Finding(
            "Table 7",
            f"The gate multiplies the {what} by only {paper:.3f}.",
            round(ours, 2) <= round(paper, 2),
            f"The ratio was {ours:.3f}.",
            scale,
            "speed",
        )
        for what, ours, paper, scale in cases
    ]
