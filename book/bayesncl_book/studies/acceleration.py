"""Check a device's training step against the CPU's, and find the fastest way to take it that is right."""

import copy
import json
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from bayesncl_lite.config import Config
from bayesncl_lite.data import scenes, views
from bayesncl_lite.data.pairs import Pairs
from bayesncl_lite.loop import run_epoch
from bayesncl_lite.model import Encoder
from bayesncl_lite.runs.accelerated import Accelerated
from bayesncl_lite.system import UserError, hardware

CPU = torch.device("cpu")
# Graphs come last. A capture that fails can leave the random generator broken for the rest of its process.
VARIANTS = {
    "eager": {"compile": False, "cuda_graphs": False},
    "compiled": {"compile": True, "cuda_graphs": False},
    "graphs": {"compile": False, "cuda_graphs": True},
    "compiled_graphs": {"compile": True, "cuda_graphs": True},
}
# Relative errors allowed. Half precision flips gates that sit at the threshold, so its limits are wide.
LIMITS = {"fp32": {"loss": 1e-3, "gradient": 0.05}, "mixed": {"loss": 0.02, "gradient": 0.7}}
VIEW_LIMIT = 1e-3
CHECKED_STEPS = 10  # enough for fp16 to find its scale, and for a graph to be replayed

Errors = dict[str, tuple[float, float]]  # each with its limit


def examine(
    config: Config,
    steps: int = 30,
    say: Callable[[str], None] = print,
    seconds: float = math.inf,
    earlier: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Errors and speeds of each variant at the precision of `config`. `chosen` names the one to use.

    One plain step is always checked. Variants that do not fit into `seconds` stay untried, and a call that is
    given these figures as `earlier` goes on with them.
    """
    device, started = hardware.choose_device(config.device), time.monotonic()
    figures = dict(earlier or _checked_against_cpu(config, device))
    for name in untried(config, figures):
        left = started + seconds - time.monotonic()
        if VARIANTS[name]["cuda_graphs"] or math.isfinite(left):
            found = _try_apart(config, name, steps, left)
        else:
            found = _try(config, name, steps)
        figures |= found
        if not found:
            say(f"{name}: no time to try it")
        elif f"{name}_fault" in found:
            say(f"{name}: not used, {found[f'{name}_fault']}")
        else:
            say(f"{name}: right, {found[f'{name}_pairs_per_s']:,.0f} pairs a second")
    speeds = {name: figures[f"{name}_pairs_per_s"] for name in VARIANTS if f"{name}_pairs_per_s" in figures}
    if not speeds and "eager_fault" in figures:
        raise UserError(f"no way of taking a step works on {hardware.describe(device)}")
    chosen = max(speeds, key=speeds.__getitem__, default="eager")
    return figures | {"chosen": chosen, "seconds": time.monotonic() - started}


def untried(config: Config, figures: Mapping[str, Any]) -> list[str]:
    """The variants that the settings and the device allow, and that have neither a speed nor a fault."""
    allowed = {"compile": config.compile, "cuda_graphs": hardware.choose_device(config.device).type == "cuda"}
    return [
        name
        for name, settings in VARIANTS.items()
        if all(allowed[key] for key, needed in settings.items() if needed)
        and not {f"{name}_pairs_per_s", f"{name}_fault"} & figures.keys()
    ]


def _checked_against_cpu(config: Config, device: torch.device) -> dict[str, float]:
    found = errors_against_cpu(config, device) | _view_error(config.replace(compile=False), device)
    if wrong := _beyond(found):
        raise UserError(f"{hardware.describe(device)} does not give the CPU's values: {wrong}")
    return {f"error_{name}": error for name, (error, _) in found.items()}


def _try(config: Config, name: str, steps: int) -> dict[str, Any]:
    """One variant's errors, and its speed or its fault."""
    device, variant = hardware.choose_device(config.device), config.replace(**VARIANTS[name])
    try:
        with hardware.tuned(device):
            reference = _steps_taken(config.replace(**VARIANTS["eager"]), device)
            found = variant_errors(variant, device, reference)
            errors = {f"error_{name}_{what}": error for what, (error, _) in found.items()}
            if fault := _beyond(found):
                return errors | {f"{name}_fault": fault}
            return errors | {f"{name}_pairs_per_s": _pairs_per_second(variant, device, steps)}
    except RuntimeError as error:  # the compiler and a graph's recording may each fail
        return {f"{name}_fault": str(error).strip().splitlines()[0]}


def _try_apart(config: Config, name: str, steps: int, seconds: float) -> dict[str, Any]:
    """`_try` in a process of its own, which can break or be stopped. Empty if it takes over `seconds`."""
    if seconds <= 0:
        return {}
    torch.cuda.empty_cache()  # the other process needs the memory
    try:
        result = subprocess.run(
            [sys.executable, "-m", __name__],
            input=pickle.dumps((config, name, steps)),
            capture_output=True,
            timeout=seconds if math.isfinite(seconds) else None,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # a bare checkout is not installed
        )
    except subprocess.TimeoutExpired:
        return {}
    if result.returncode:
        last_words = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return {f"{name}_fault": f"its process ended with status {result.returncode}. {last_words}".strip()}
    return json.loads(result.stdout.splitlines()[-1])


def errors_against_cpu(config: Config, device: torch.device) -> Errors:
    """The loss and gradient of one uncompiled step, in fp32 and at the precision of `config`."""
    with hardware.seeded(CPU, 0):
        model, x = Encoder.of(config), _views(config.replace(compile=False), CPU)
    reference, found = _loss_and_gradient(model, x, torch.float32), Errors()
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        for kind, precision in (("fp32", "fp32"), ("mixed", config.precision)):
            there = _loss_and_gradient(model, x.to(device), hardware.choose_precision(precision, device))
            found |= {f"{kind}_{k}": (_relative(v, reference[k]), LIMITS[kind][k]) for k, v in there.items()}
    finally:
        torch.backends.cudnn.allow_tf32 = allowed
    return found


def variant_errors(config: Config, device: torch.device, reference: dict[str, Tensor]) -> Errors:
    """The views against the CPU's, and a few steps against `reference`, the same steps taken plainly."""
    taken = _steps_taken(config, device)
    found = {
        name: (_relative(value, reference[name]), LIMITS["mixed"][name]) for name, value in taken.items()
    }
    return found | _view_error(config, device)


def _view_error(config: Config, device: torch.device) -> Errors:
    gap = _views(config, device).cpu() - _views(config.replace(compile=False), CPU)
    return {"views": (gap.abs().max().item(), VIEW_LIMIT)}


def _beyond(found: Errors) -> str:
    return "; ".join(
        f"{k} is off by {error:.2g}" for k, (error, limit) in found.items() if not error <= limit
    )


def _relative(value: Tensor, reference: Tensor) -> float:
    return ((value - reference).norm() / reference.norm()).item()


def _views(config: Config, device: torch.device) -> Tensor:
    """One batch of views [2N, 3, 32, 32], from draws that are the same on every device."""
    images = scenes.generate(config.batch_size).images.repeat(2, 1, 1, 1)
    with hardware.seeded(CPU, 0):
        draws = views.draw(len(images), 32, config.min_area, config.jitter, config.blur, CPU)
    apply = hardware.compiled(views.apply, device, config.compile)
    there = views.Draws(*(each.to(device) for each in draws))
    return apply(images.to(device), there, 32, blur=config.blur > 0, bicubic=config.bicubic)


def _loss_and_gradient(model: Encoder, x: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    x = torch.cat([view[:32] for view in x.chunk(2)])  # a laptop's processor must manage it too
    model, x = copy.deepcopy(model).to(x.device), x.contiguous(memory_format=hardware.layout(x.device))
    with hardware.autocast(x.device, dtype):
        encoding = model(x)
    loss = model.head.loss(encoding)
    gradients = torch.autograd.grad(256 * loss, list(model.parameters()))  # scaled, as fp16 needs
    return {"loss": loss.detach().cpu(), "gradient": torch.cat([g.flatten() for g in gradients]).cpu()}


def _steps_taken(config: Config, device: torch.device) -> dict[str, Tensor]:
    """The losses of a few steps from one start, and the change of the weights."""

    def weights() -> Tensor:
        return torch.cat([p.detach().flatten() for p in learner.model.parameters()]).cpu()

    with hardware.seeded(device, 0):
        pairs = Pairs(scenes.generate(config.batch_size).images, config.replace(compile=False), device)
        learner, rows = Accelerated(config, device, 1000), pairs.order(1)[0]
        start = weights()
        losses = [learner.step(pairs.views(rows), 10 * step)["loss"].cpu() for step in range(CHECKED_STEPS)]
    return {"loss": torch.stack(losses), "gradient": weights() - start}


def _pairs_per_second(config: Config, device: torch.device, steps: int) -> float:
    """The median of three epochs, after one that warms up."""
    pairs = Pairs(scenes.generate(config.batch_size).images.repeat(steps, 1, 1, 1), config, device)
    learner, seconds = Accelerated(config, device, steps), []
    for _ in range(4):
        started = time.perf_counter()
        if not math.isfinite(run_epoch(learner, pairs, 1)["loss"]):
            raise RuntimeError("the loss was not finite")
        seconds.append(time.perf_counter() - started)
    return steps * config.batch_size / sorted(seconds[1:])[1]


if __name__ == "__main__":
    print(json.dumps(_try(*pickle.load(sys.stdin.buffer))))
