"""Check a GPU's training step against the CPU's values, then time it. Needs no data set."""

import argparse
import copy
import sys
import time

import torch
from timing import interleaved, medians, report
from torch.nn.utils import parameters_to_vector

from bayesncl_lite import Config, UserError
from bayesncl_lite.data import scenes, views
from bayesncl_lite.data.pairs import Pairs
from bayesncl_lite.model import Encoder
from bayesncl_lite.runs.fitting import run_epoch
from bayesncl_lite.step import Learner, objective
from bayesncl_lite.system import hardware

CPU = torch.device("cpu")
CIFAR_IMAGES = 50_000
TIME_LIMIT = 200  # seconds after which no further variant is compiled
# Relative errors allowed. Half precision flips gates that sit at the threshold, so its limits are wide.
LIMITS = {"fp32": {"loss": 1e-3, "gradient": 0.05}, "mixed": {"loss": 0.02, "gradient": 0.7}}
VIEW_LIMIT = 1e-3


def loss_and_gradient(model: Encoder, x: torch.Tensor, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    model, x = copy.deepcopy(model).to(x.device), x.contiguous(memory_format=hardware.layout(x.device))
    with hardware.autocast(x.device, dtype):
        encoding = model(x)
    loss = objective(model, encoding)[0]
    gradients = torch.autograd.grad(256 * loss, list(model.parameters()))  # scaled, as fp16 needs
    return {"loss": loss.detach().cpu(), "gradient": torch.cat([g.flatten() for g in gradients]).cpu()}


def errors(config: Config, device: torch.device) -> dict[str, tuple[float, float]]:
    """Each difference from the CPU's fp32 value, with its limit."""
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    images = scenes.generate(32).images.repeat(2, 1, 1, 1)
    draws = views.draw(len(images), 32, config.min_area, config.jitter, config.blur, CPU)
    x = views.apply(images, draws, 32)
    apply = hardware.compiled(views.apply, device, config.compile)
    there = apply(images.to(device), views.Draws(*(d.to(device) for d in draws)), 32)
    found = {"views": ((there.cpu() - x).abs().max().item(), VIEW_LIMIT)}

    model = Encoder(config)
    reference = loss_and_gradient(model, x, torch.float32)
    for kind, dtype in (("fp32", torch.float32), ("mixed", hardware.choose_precision("auto", device))):
        for name, value in loss_and_gradient(model, x.to(device), dtype).items():
            error = (value - reference[name]).norm() / reference[name].norm()
            found[f"{kind}_{name}"] = error.item(), LIMITS[kind][name]
    return found


def steps_taken(config: Config, device: torch.device) -> dict[str, torch.Tensor]:
    """The losses of six steps from one start, and the change of the weights. A graph replays three."""
    torch.manual_seed(0)
    pairs = Pairs(scenes.generate(config.batch_size).images, config.replace(compile=False), device)
    learner, rows = Learner(config, device, 1000), pairs.order(1)[0]
    start = parameters_to_vector(p.detach().contiguous() for p in learner.model.parameters())
    losses = [learner.step(pairs.views(rows), 20 * step)[0].cpu() for step in range(6)]
    end = parameters_to_vector(p.detach().contiguous() for p in learner.model.parameters())
    return {"loss": torch.stack(losses), "gradient": (end - start).cpu()}


def variant_errors(config: Config, device: torch.device) -> dict[str, tuple[float, float]]:
    """Each difference from uncompiled steps at the same precision, with its limit."""
    reference = steps_taken(config.replace(compile=False, cuda_graphs=False), device)
    return {
        name: (((value - reference[name]).norm() / reference[name].norm()).item(), LIMITS["mixed"][name])
        for name, value in steps_taken(config, device).items()
    }


def pairs_per_second(config: Config, device: torch.device, steps: int) -> float:
    pairs = Pairs(scenes.generate(steps * config.batch_size).images, config, device)
    learner = Learner(config, device, steps)

    def epoch() -> None:
        if not run_epoch(learner, pairs, 1).isfinite().all():
            sys.exit("the loss was not finite")

    seconds = medians(interleaved({"epoch": epoch}, 3))["epoch"]
    if device.type == "cuda":
        rows = pairs.order(1)[0]
        torch.cuda.set_sync_debug_mode("error")  # raises if a step makes the host wait
        learner.step(pairs.views(rows), 0)
        torch.cuda.set_sync_debug_mode("default")
    return steps * config.batch_size / seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--preset", default="paper-cifar", choices=("paper-cifar", "lite", "smoke"))
    parser.add_argument("--steps", type=int, default=40, help="steps in each timed round")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    arguments = parser.parse_args()
    try:
        device, config = hardware.choose_device(arguments.device), Config.preset(arguments.preset)
    except UserError as error:
        parser.exit(2, f"{error}\n")

    started, found = time.perf_counter(), errors(config, device)
    figures: dict[str, object] = {}
    variants = {"eager": config.replace(compile=False)}
    if config.compile:
        variants["compiled"] = config.replace(precision="auto")
        variants["cuda_graphs"] = config.replace(precision="auto", cuda_graphs=True)
    for name, variant in variants.items():
        if time.perf_counter() - started > TIME_LIMIT:
            figures[f"{name}_pairs_per_s"] = "skipped for time; a second run finds the compiler's cache"
            continue
        with hardware.tuned(device):
            if variant.compile:
                found |= {f"{name}_{what}": error for what, error in variant_errors(variant, device).items()}
            rate = pairs_per_second(variant, device, arguments.steps)
        figures |= {f"{name}_pairs_per_s": rate, f"{name}_minutes": config.epochs * CIFAR_IMAGES / rate / 60}
    figures |= {f"error_{name}": error for name, (error, _) in found.items()}
    figures["matches_cpu"] = all(error <= limit for error, limit in found.values())
    report(figures, device, arguments.json)
    return 0 if figures["matches_cpu"] else 1


if __name__ == "__main__":
    sys.exit(main())
