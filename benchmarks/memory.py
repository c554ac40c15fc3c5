"""Time and peak memory of a `lite` run, and of evaluation at 1x and 10x the data, each in a new process."""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from timing import peak_memory_gb, report

import bayesncl_lite as bl
from bayesncl_lite import metrics
from bayesncl_lite.scoring import accuracy, controls

DIMENSIONS, KEPT, WIDTH, CLASSES = 2048, 256, 512, 100  # the paper's ImageNet-100 sizes


def lite_run(data: str) -> dict[str, object]:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        run = bl.train(data=data, preset="lite", device="cpu", out=folder)
        scores, epochs = bl.evaluate(run, "cpu"), run.history.seconds
    return {
        "lite_data": data,
        "lite_seconds": time.perf_counter() - started,
        "lite_peak_gb": peak_memory_gb(),
        "lite_knn_top1": scores["knn_top1"],
        # Denormal numbers, which appear as features fall silent, would make late epochs slower.
        "lite_late_over_early_epochs": epochs.iloc[-4:].median() / epochs.iloc[1:5].median(),
    }


def evaluation(images: int) -> dict[str, object]:
    """On random features, a tenth of them active. Cost does not depend on what they mean."""
    g, h = torch.randn(images, DIMENSIONS).sub_(1.28).relu_(), torch.randn(images, WIDTH)
    labels, queries = torch.arange(images) % CLASSES, images // 10
    tasks = {
        "consistency": lambda: (
            metrics.interpretability(g, labels),
            controls.consistency_controls(g, labels),
        ),
        "retrieval": lambda: accuracy.retrieval_precision(g, labels, KEPT, (5, 10)),
        "knn": lambda: accuracy.knn_accuracy(h, labels, h[:queries], labels[:queries]),
    }
    figures: dict[str, object] = {f"features_gb_{images}": (g.nbytes + h.nbytes) / 1e9}
    for name, task in tasks.items():
        started = time.perf_counter()
        task()
        figures[f"{name}_seconds_{images}"] = time.perf_counter() - started
    return figures | {f"peak_gb_{images}": peak_memory_gb()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    arguments = parser.parse_args()
    figures: dict[str, object] = {}
    for job in (
        partial(lite_run, bl.default_data()),
        partial(evaluation, 10_000),
        partial(evaluation, 100_000),
    ):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures |= process.submit(job).result()
    report(figures, torch.device("cpu"), arguments.json)


if __name__ == "__main__":
    main()
