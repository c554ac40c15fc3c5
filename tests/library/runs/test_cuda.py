"""What needs a GPU. `test_devices.py` has what can be checked without one."""

import pytest
import torch
from conftest import stop_after

import bayesncl_lite as bl
from bayesncl_book.studies import runner, sparsity

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture
def on_gpu(tiny, monkeypatch):
    """With epochs that record no gradients, since only those are replayed."""
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    return tiny.replace(device="cuda", precision="fp32", epochs=20, learning_rate=0.01)


@pytest.mark.parametrize(
    "settings",
    [{}, {"precision": "fp16"}, {"gate": "gumbel"}, {"method": "topk"}, {"remedy": "prevalence-prior"}],
    ids=str,
)
def test_replayed_steps_train_the_same_model(on_gpu, settings, tmp_path):
    plain, replayed = (
        bl.train(on_gpu, out=tmp_path / str(graphs), cuda_graphs=graphs, **settings)
        for graphs in (False, True)
    )
    assert replayed.history.loss.tolist() == pytest.approx(plain.history.loss.tolist(), rel=1e-5)
    torch.testing.assert_close(replayed.model.state_dict(), plain.model.state_dict())


def test_a_replayed_run_resumes(on_gpu, tmp_path):
    config = on_gpu.replace(cuda_graphs=True, precision="fp16")
    with pytest.raises(KeyboardInterrupt):
        bl.train(config, out=tmp_path / "resumed", on_epoch=stop_after(8))
    assert len(bl.load(tmp_path / "resumed").history) == 8
    resumed, whole = (bl.train(config, out=tmp_path / name) for name in ("resumed", "whole"))
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


def test_a_study_measures_on_the_gpu_what_it_does_on_the_cpu(on_gpu, tmp_path):
    gpu, cpu = (
        runner.measured(on_gpu.replace(device=device), tmp_path, sparsity.full_scores)
        for device in ("cuda", "cpu")
    )
    for score in ("consistency", "density", "matched.consistency", "batch_statistics.consistency"):
        assert gpu[score] == pytest.approx(cpu[score], rel=0.03)
