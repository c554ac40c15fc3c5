"""What can be checked of the GPU and several-GPU paths without a GPU."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.multiprocessing
from conftest import stop_after

import bayesncl_lite as bl
from bayesncl_lite import loop
from bayesncl_lite.data.pairs import Pairs
from bayesncl_lite.loop import run_epoch
from bayesncl_lite.model import Encoder
from bayesncl_lite.readers import load_data
from bayesncl_lite.runs import folder as runs
from bayesncl_lite.runs.accelerated import Accelerated
from bayesncl_lite.runs.encoding import view_features
from bayesncl_lite.scoring.dynamics import GradientRecorder
from bayesncl_lite.step import Learner
from bayesncl_lite.system import distributed, hardware

CPU, META = torch.device("cpu"), torch.device("meta")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


class OnlyMeta(torch.utils._python_dispatch.TorchDispatchMode):
    """Reading a meta tensor's value fails by itself. This also fails on any work with a CPU tensor."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = [x for x in torch.utils._pytree.tree_leaves((args, kwargs, result)) if torch.is_tensor(x)]
        assert all(x.is_meta or x.ndim == 0 for x in tensors), f"{function} touches a CPU tensor"
        return result


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("paper-cifar", {}),
        ("paper-imagenet100", {"backbone": "resnet50", "method": "ncl"}),
        ("lite", {"method": "topk"}),
        ("lite", {"gate": "gumbel", "remedy": "prevalence-prior"}),
    ],
)
def test_a_whole_step_runs_on_the_meta_device(preset, settings):
    config = bl.Config.preset(preset, compile=False, precision="fp32", **settings)
    pairs = Pairs(torch.empty(512, config.image_size, config.image_size, 3, dtype=torch.uint8), config, META)
    with META:
        learner = Accelerated(config, META, pairs.steps)
    rows = pairs.order(1)[0]
    with OnlyMeta():
        assert learner.step(pairs.views(rows), 0, GradientRecorder())["loss"].is_meta


def test_the_meta_check_catches_a_stray_tensor_and_a_wait():
    with OnlyMeta(), pytest.raises(AssertionError, match="CPU tensor"):
        torch.ones(3).to(META)
    with OnlyMeta(), pytest.raises(RuntimeError):
        torch.ones((), device=META).item()


def test_without_a_compiler_training_runs_uncompiled(tiny_flags, tiny_run, tmp_path):
    command = [
        sys.executable,
        "-m",
        "bayesncl_lite",
        "train",
        *tiny_flags,
        "--compile",
        "--out",
        tmp_path / "run",
    ]
    environment = os.environ | {
        "CXX": str(tmp_path / "missing"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"),
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "runs uncompiled" in result.stderr
    assert (tmp_path / "run" / runs.WEIGHTS).read_bytes() == (tiny_run.folder / runs.WEIGHTS).read_bytes()


def compiler_settings():
    return torch.compiler.config.cache_key_tag, torch._dynamo.config.recompile_limit


@pytest.mark.parametrize(("frozen", "method"), [("", "bayesncl"), ("cl", "bayesncl"), ("cl", "ipw")])
def test_the_accelerated_step_equals_the_plain_one(tiny, tiny_run, frozen, method):
    if not hardware.can_compile("cpu"):
        pytest.skip("there is no C++ compiler")
    assert compiler_settings()[0] == ""
    results, h, before = [], torch.randn(64, 256), compiler_settings()
    for fast in (False, True):
        config = tiny.replace(compile=fast, precision="fp32", blur=0.5, jitter=1.0, frozen_from=frozen)
        config = config.replace(method=method)
        with hardware.seeded(CPU, 0):
            learner = Accelerated(config, CPU, 4) if fast else Learner(Encoder.of(config), 4)
            pairs = Pairs(tiny_run.data.train.images, config, CPU)
            views = h if frozen else pairs.views(pairs.order(1)[0])
            results.append((views, learner.step(views, learner.warmup_steps), learner.state()))
    torch.testing.assert_close(
        *results, **{"atol": 1e-5, "rtol": 1e-4} if frozen else {"atol": 1e-3, "rtol": 1e-3}
    )
    assert compiler_settings() == before


@pytest.mark.parametrize("instructions", ["AVX2", "AVX512"])
def test_compiled_kernels_are_cached_by_the_processors_instructions(monkeypatch, instructions):
    tags = []
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    monkeypatch.setattr(torch, "compile", lambda f: tags.append(torch.compiler.config.cache_key_tag) or f)
    with torch.compiler.config.patch(cache_key_tag=""):
        assert hardware.can_compile.__wrapped__("cpu") and tags == [instructions]


def gradients(config, views):
    torch.manual_seed(0)
    learner = Accelerated(config, CPU, 1)
    learner.model.eval()  # batch statistics differ between processes on a CPU
    loss = learner.step(views.flatten(0, 1), 0)["loss"]
    return distributed.average(loss), [p.grad for p in learner.model.parameters()]


def as_rank(rank, config, views, folder):
    os.environ.update(LOOPBACK)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.save(gradients(config, views.chunk(2, dim=1)[rank]), folder / f"{rank}.pt")

    whole = bl.train(config, out=folder / "whole")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            loop, "run_epoch", lambda *a: run_epoch(*a) if a[2] == 1 else stop_after(0)({"epoch": 0})
        )
        bl.train(config, out=folder / "resumed")
    torch.testing.assert_close(
        bl.train(config, out=folder / "resumed").model.state_dict(), whole.model.state_dict()
    )
    torch.distributed.destroy_process_group()


def test_two_ranks_equal_one_process_and_resume(tiny, tmp_path):
    config, views = tiny.replace(precision="fp32", kl_weight=0.01), torch.rand(2, 8, 3, 32, 32)
    torch.multiprocessing.spawn(as_rank, (config, views, tmp_path), nprocs=2)
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), gradients(config, views))


def test_torchrun_writes_one_run(tiny_flags, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [sys.executable, "-m", *launch, "-m", "bayesncl_lite", "train", *tiny_flags, "--out", tmp_path]
    result = subprocess.run(command, env=os.environ | LOOPBACK, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("knn_top1") == 1 and bl.load(tmp_path).finished


def test_on_mps_no_batch_norm_sees_channels_last(tiny, tiny_run, monkeypatch):
    assert hardware.layout(torch.device("mps")) == torch.contiguous_format != hardware.layout(CPU)
    monkeypatch.setattr(hardware, "layout", lambda device: torch.contiguous_format)
    for backbone in ("small", "resnet18"):
        config, seen = tiny.replace(backbone=backbone, batch_size=4), []
        learner, pairs = Accelerated(config, CPU, 4), Pairs(tiny_run.data.train.images, config, CPU)

        def watch(module, inputs, output, seen=seen):
            seen.append(inputs[0].is_contiguous())
            output.register_hook(lambda gradient: seen.append(gradient.is_contiguous()))

        for module in learner.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.register_forward_hook(watch)
        learner.step(pairs.views(pairs.order(1)[0]), 0)
        assert len(seen) >= 6 and all(seen)


@pytest.mark.parametrize(("kind", "without_waiting"), [("cuda", True), ("mps", False)])
def test_only_cuda_is_sent_to_without_waiting(kind, without_waiting):
    tensor = SimpleNamespace(to=lambda device, non_blocking: non_blocking)
    assert hardware.send(tensor, torch.device(kind)) == without_waiting


def test_sharing_batch_norm_leaves_a_frozen_backbone_alone(tiny, monkeypatch):
    monkeypatch.setattr(distributed, "world_size", lambda: 2)
    frozen, trained = (Encoder.of(tiny.replace(frozen_from=source)) for source in ("cl", ""))
    for model in (frozen, trained):
        distributed.share_batch_norm(model, torch.device("cuda"))
    shared = [
        any(isinstance(module, torch.nn.SyncBatchNorm) for module in part.modules())
        for part in (frozen.backbone, frozen.head.standardise, trained.backbone)
    ]
    assert shared == [False, True, True]


def test_features_that_are_not_finite_are_never_cached(tiny, tiny_run, tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path))
    model = Encoder.of(tiny.replace(frozen_from="cl"))
    model.backbone[1].weight.fill_(torch.nan)
    with pytest.raises(bl.UserError, match="not finite"):
        view_features(model, tiny_run.data.train)
    assert not list(tmp_path.rglob("features.*"))


def test_auto_passes_over_a_gpu_that_torch_has_no_kernels_for(monkeypatch):
    ones = torch.ones

    def only_on_the_cpu(size, device):
        if device.type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available\nmore")
        return ones(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", only_on_the_cpu)
    with pytest.warns(UserWarning, match="so the CPU is used: CUDA error: no kernel image"):
        assert hardware.choose_device("auto") == CPU
    with pytest.raises(bl.UserError, match="cannot use cuda"):
        hardware.choose_device("cuda")


@pytest.fixture
def windows_rules(monkeypatch):
    """Replacing or removing a file that this process has mapped fails, as it does on Windows."""
    maps = Path("/proc/self/maps")
    if not maps.exists():
        pytest.skip("reads Linux's list of mapped files")

    def guard(name, place):
        function = getattr(os, name)

        def guarded(*paths, **options):
            if f" {os.path.realpath(paths[place])}\n" in maps.read_text():
                raise PermissionError(13, "the file is mapped")
            return function(*paths, **options)

        monkeypatch.setattr(os, name, guarded)

    guard("replace", 1), guard("unlink", 0)


def test_resuming_and_changed_images_need_no_mapped_file_to_go(windows_rules, tiny, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        bl.train(tiny, out=tmp_path / "run", on_epoch=stop_after(1))
    assert bl.train(tiny, out=tmp_path / "run").finished

    held = []
    for shade in (100, 200):
        np.savez(
            tmp_path / "own.npz",
            images=np.full((10, 8, 8), shade, np.uint8)
            - np.arange(10, dtype=np.uint8)[:, None, None] * np.eye(8, dtype=np.uint8),
        )
        held.append(load_data(tiny.replace(data=tmp_path / "own.npz")).train.images)
    assert [images.median() for images in held] == [100, 200]


@pytest.mark.parametrize(
    ("name", "bf16", "amx", "chosen"),
    [
        ("AMD EPYC", True, False, torch.bfloat16),
        ("AMD EPYC", False, False, torch.float32),
        ("Intel(R) Xeon(R)", True, True, torch.bfloat16),
        ("Intel(R) Xeon(R)", True, False, torch.float32),
    ],
)
def test_auto_takes_bf16_only_on_a_processor_that_is_faster_in_it(monkeypatch, name, bf16, amx, chosen):
    monkeypatch.setattr(hardware, "_processor", lambda: name)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bf16)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: amx)
    assert hardware.choose_precision("auto", torch.device("cpu")) == chosen
