"""Training speed on a CPU, beside lightly and the matrix-product rate. Run nothing else meanwhile."""

import argparse
import itertools
from collections import Counter
from collections.abc import Callable
from functools import partial

import torch
from lightly_baseline import lightly_epoch
from PIL import Image
from timing import interleaved, medians, peak_memory_gb, report
from torch import Tensor
from torchvision.transforms import v2

from bayesncl_book.studies import cost
from bayesncl_lite import Config
from bayesncl_lite.data import scenes
from bayesncl_lite.data.pairs import Pairs, StoredPairs
from bayesncl_lite.loop import run_epoch
from bayesncl_lite.runs.accelerated import Accelerated
from bayesncl_lite.system import hardware

CPU = torch.device("cpu")
MATRIX_SIDE = 2048


def our_epoch(images: Tensor, config: Config) -> Callable[[], object]:
    pairs, epochs = Pairs(images, config, CPU), itertools.count(1)
    learner = Accelerated(config.replace(epochs=1000), CPU, pairs.steps)
    return lambda: run_epoch(learner, pairs, next(epochs))


def lone_steps(config: Config, count: int) -> Callable[[], object]:
    learner = Accelerated(config.replace(epochs=1000), CPU, 1)
    views = cost.blank_views(learner.model, 2 * config.batch_size, CPU)
    return lambda: [learner.step(views, 1) for _ in range(count)]


def training(steps: int, rounds: int, quick: bool) -> dict[str, object]:
    config = Config.preset("lite")
    images = scenes.generate(steps * config.batch_size).images
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE)
    dtype = Accelerated(config, CPU, 1).dtype
    worker_counts = range(min(torch.get_num_threads(), 8) + 1)
    # lightly goes first, so that its workers are forked before the compiler starts threads.
    tasks: dict[str, Callable[[], object]] = {
        **{f"lightly_{n}_workers": lightly_epoch(images, config, n) for n in worker_counts},
        "ours": our_epoch(images, config),
        "step_alone": lone_steps(config, steps),
    }
    if not quick:
        tasks["ours_uncompiled"] = our_epoch(images, config.replace(compile=False))
        tasks["ours_fp32"] = our_epoch(images, config.replace(precision="fp32"))
    products = {"fp32": matrix, "own": matrix.to(dtype)}
    seconds = interleaved(tasks | {name: partial(torch.mm, m, m) for name, m in products.items()}, rounds)

    rate = {name: len(images) / value for name, value in medians(seconds).items() if name in tasks}
    gflops = {name: 2 * MATRIX_SIDE**3 / medians(seconds)[name] / 1e9 for name in products}
    best = max(worker_counts, key=lambda n: rate[f"lightly_{n}_workers"])
    ratios = [a / b for a, b in zip(seconds[f"lightly_{best}_workers"], seconds["ours"], strict=True)]
    gflop_per_pair = cost.flops_per_pair(config) / 1e9
    figures = {
        "dtype": str(dtype).removeprefix("torch."),
        "rounds": rounds,
        "steps_per_round": steps,
        "mflop_per_pair": 1000 * gflop_per_pair,
        **{f"{name}_pairs_per_s": value for name, value in rate.items()},
        "lightly_best_workers": best,
        "vs_lightly": rate["ours"] / rate[f"lightly_{best}_workers"],
        "vs_lightly_lowest": min(ratios),
        "vs_lightly_highest": max(ratios),
        "matmul_fp32_gflops": gflops["fp32"],
        "matmul_own_dtype_gflops": gflops["own"],
        "share_of_matmul": rate["ours"] * gflop_per_pair / gflops["fp32"],
        "share_of_own_dtype_matmul": rate["ours"] * gflop_per_pair / gflops["own"],
    }
    if quick:
        return figures
    return figures | {
        "share_of_matmul_in_fp32": rate["ours_fp32"] * gflop_per_pair / gflops["fp32"],
        **profile(tasks["ours"]),
    }


def profile(epoch: Callable[[], object]) -> dict[str, float]:
    """Shares of an epoch's time, by kind of operation."""
    kinds = {
        "convolutions": ("conv",),
        "views": ("Compiled", "bmm"),
        "matrix_products": ("aten::mm", "addmm"),
        "pooling_norms_relu": ("pool", "batch_norm", "threshold", "clamp_min"),
    }
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        epoch()
    spent: Counter[str] = Counter()
    for event in profiler.key_averages():
        kind = next((kind for kind, words in kinds.items() if any(w in event.key for w in words)), "other")
        spent[kind] += event.self_cpu_time_total
    return {f"time_share_{kind}": time / spent.total() for kind, time in spent.most_common()}


def paper_views(rounds: int) -> dict[str, float]:
    """The paper's full set of views: ours batched, against torchvision an image at a time."""
    config = Config.preset("paper-cifar")
    images, rows = scenes.generate(config.batch_size).images, torch.arange(config.batch_size)
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(32),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(13)], 0.5),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )
    pictures = 2 * [Image.fromarray(image) for image in images.numpy()]
    tasks: dict[str, Callable[[], object]] = {
        "views": partial(Pairs(images, config, CPU).views, rows),
        "views_uncompiled": partial(Pairs(images, config.replace(compile=False), CPU).views, rows),
        "views_torchvision": lambda: [transform(picture) for picture in pictures],
    }
    rate = {name: len(images) / value for name, value in medians(interleaved(tasks, rounds)).items()}
    ratio = rate["views"] / rate["views_torchvision"]
    return {**{f"{name}_pairs_per_s": value for name, value in rate.items()}, "views_vs_torchvision": ratio}


def gate_overhead(rounds: int) -> dict[str, float]:
    """A BayesNCL step against an NCL step on ResNet-18. A small batch gives the gate's update more weight."""
    config = Config.preset("paper-cifar", batch_size=32, precision="auto")
    seconds = interleaved(
        {method: lone_steps(config.replace(method=method), 1) for method in ("ncl", "bayesncl")}, rounds
    )
    ratios = torch.tensor(seconds["bayesncl"]) / torch.tensor(seconds["ncl"])
    return {
        "resnet18_pairs_per_s": config.batch_size / medians(seconds)["bayesncl"],
        "gate_time_ratio": ratios.median().item(),
        "gate_time_ratio_lower_quartile": ratios.quantile(0.25).item(),
        "gate_time_ratio_upper_quartile": ratios.quantile(0.75).item(),
    }


def heads(rounds: int) -> dict[str, float]:
    """An epoch of the preset `heads` on one thread, beside that thread's matrix-product rate."""
    torch.set_num_threads(1)
    config = Config.preset("heads", precision="fp32")
    features, matrix = (
        torch.randn(config.train_size, config.cached_views, 256),
        torch.randn(2 * [MATRIX_SIDE]),
    )
    pairs = StoredPairs(features, config, CPU)
    variants = {"heads": config, "heads_uncompiled": config.replace(compile=False)}
    tasks: dict[str, Callable[[], object]] = {
        name: partial(run_epoch, Accelerated(variant, CPU, pairs.steps), pairs, 1)
        for name, variant in variants.items()
    }
    seconds = medians(interleaved(tasks | {"product": partial(torch.mm, matrix, matrix)}, rounds))
    rate, flops = 2 * MATRIX_SIDE**3 / seconds["product"], cost.flops_per_pair(config) * config.batch_size
    figures = {"heads_matmul_gflops": rate / 1e9}
    for name in variants:
        step = seconds[name] / pairs.steps
        figures |= {f"{name}_step_ms": 1000 * step, f"{name}_share_of_matmul": flops / step / rate}
    return figures


def measured(quick: bool) -> dict[str, object]:
    figures = training(4, 3, quick=True) if quick else training(10, 5, quick=False)
    figures["peak_memory_gb"] = peak_memory_gb()
    return figures if quick else figures | paper_views(7) | gate_overhead(15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="only the comparison with lightly, in fewer rounds"
    )
    parser.add_argument("--heads", action="store_true", help="only the step of the preset heads")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    arguments = parser.parse_args()
    with hardware.tuned(CPU):
        figures = heads(5) if arguments.heads else measured(arguments.quick)
    report(figures, CPU, arguments.json)


if __name__ == "__main__":
    main()
