"""The preset `photos` as a user runs it, from an empty cache; and the search for neighbours at two sizes."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image
from timing import peak_memory_gb, report

from bayesncl_lite.config import Config
from bayesncl_lite.data.neighbours import nearest_others

WIDTH = 384  # of DINOv2's smallest model
METHODS = "method=ncl,bayesncl,kmeans,autoencoder"


def commands(folder: Path) -> dict[str, object]:
    """Seconds for each command, in a process of its own. The encoder must have been downloaded."""
    pixels = [Image.open(path).width * Image.open(path).height for path in folder.glob("*/*")]
    figures: dict[str, object] = {"images": len(pixels), "megapixels": statistics.median(pixels) / 1e6}
    shared = ["--data", str(folder.resolve()), "--preset", "photos"]
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in (
            ("train", [*shared, "--out", "run"]),
            ("report", ["run"]),
            ("compare", [*shared, "--vary", METHODS, "--density", "0.0625"]),
        ):
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "bayesncl_lite", name, *words],
                cwd=scratch,
                env=os.environ | {"BAYESNCL_DATA": scratch},
                stdout=sys.stderr,
                check=True,
            )
            figures[f"{name}_seconds"] = time.perf_counter() - started
    return figures


def search(rows: int) -> dict[str, object]:
    h, started = torch.randn(rows, WIDTH), time.perf_counter()
    nearest_others(h, Config.preset("photos"))
    return {
        f"search_seconds_{rows}": time.perf_counter() - started,
        f"search_peak_gb_{rows}": peak_memory_gb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="photographs, in a subfolder for each class")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    arguments = parser.parse_args()
    report(commands(arguments.folder) | search(10_000) | search(100_000), torch.device("cpu"), arguments.json)


if __name__ == "__main__":
    main()
