"""What the releases offered and stored still works. Each `release-COMMIT.json` was taken from that commit."""

import argparse
import hashlib
import json
import pkgutil
import shutil

import cases
import pytest
import stored_run
import torch
from conftest import ROOT

import bayesncl_lite as bl
from bayesncl_book.studies import records
from bayesncl_lite.cli import build_parser
from bayesncl_lite.legacy import FORMAT_1
from bayesncl_lite.model import Encoder
from bayesncl_lite.step import Learner

RELEASES = {path.stem: json.loads(path.read_text()) for path in (ROOT / "tests/data").glob("release-*")}
each_release = pytest.mark.parametrize("release", RELEASES.values(), ids=RELEASES)


def test_the_names_that_the_manual_showed_are_where_it_showed_them():
    names = """
        train evaluate load default_data Config.preset Config.replace Run.encode Run.correlations
        UserError register compare display.comparison.Comparison.differences
        display.comparison.Comparison.plot audit embed report losses.info_nce losses.bernoulli_kl
        gates.non_negative gates.straight_through gates.gumbel gates.top_k metrics.interpretability
        metrics.Interpretability explorers.gates.gate_explorer refit.refit_gate GatedHead.loss explain
    """
    assert all(callable(pkgutil.resolve_name(f"bayesncl_lite.{name}")) for name in names.split())


@each_release
def test_every_flag_is_still_there(release):
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for command, flags in release["flags"].items():
        assert set(flags.split()) <= set(commands.choices[command]._option_string_actions)


@each_release
def test_the_released_rows_are_unchanged(release):
    for study, then in release["records"].items():
        rows = records.read_file(records.SHIPPED / f"{study}.csv", dtype=str, keep_default_na=False)
        text = rows.iloc[: then["rows"], : then["columns"]].to_csv(index=False, lineterminator="\n")
        assert hashlib.sha256(text.encode()).hexdigest()[:16] == then["sha256"], study


@each_release
def test_settings_keep_their_keys(release):
    assert {name: bl.Config.preset(name, spike_limit=0).digest() for name in release["digests"]} == release[
        "digests"
    ]


def test_a_setting_that_a_stored_run_lacks_keeps_its_old_meaning():
    run = bl.load(ROOT / "tests/data/run-format-1")
    assert FORMAT_1.keys().isdisjoint(run.manifest["config"])
    assert all(
        getattr(run.config, name) == then != getattr(bl.Config(), name) for name, then in FORMAT_1.items()
    )


@pytest.mark.parametrize(("method", "then"), RELEASES["release-81dfd93"]["double_losses"].items())
def test_each_method_trains_as_it_did(tiny, method, then):
    """In double precision, where no processor's rounding tips a gate."""
    learner = Learner(Encoder.of(tiny.replace(method=method)).double(), 2)
    batches = (torch.rand(16, 3, 32, 32, dtype=torch.float64) for _ in then)
    assert [learner.step(x, i)["loss"].item() for i, x in enumerate(batches)] == pytest.approx(then, abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*nearly black", "ignore:.*also training images")
def test_a_stored_run_keeps_its_pixels_and_its_split(tiny, tmp_path):
    manifest, folder = (
        RELEASES["release-5ac1f34"]["awkward_manifest"],
        cases.awkward_folder(tmp_path / "images"),
    )
    new = bl.train(tiny, data=folder, epochs=0, out=tmp_path / "new")
    old = shutil.copytree(new.folder, tmp_path / "old", ignore=shutil.ignore_patterns("images.json"))
    (old / "run.json").write_text(
        json.dumps(manifest | {"config": manifest["config"] | {"data": str(folder)}})
    )
    assert bl.load(old).data.fingerprint() == manifest["data_fingerprint"] != new.data.fingerprint()
    assert bl.load(old).data.train.images.max() < 16 and new.data.train.images.max() > 240


@pytest.mark.filterwarnings("ignore:.*collapsed", "error:.*has changed since training")
def test_a_run_of_5d6e71b_on_a_pretrained_model_gives_the_features_that_it_gave(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(stored_run.FOLDER)  # such a run looks for its model's configuration
    run = bl.load(".", data=stored_run.lay_out(tmp_path))
    then, now = json.loads((stored_run.FOLDER / "outputs.json").read_text()), stored_run.outputs(run)
    assert (
        now.pop("names") == then.pop("names") and run.data.fingerprint() == run.manifest["data_fingerprint"]
    )
    torch.testing.assert_close(now, then, atol=1e-4, rtol=1e-4)
    assert bl.evaluate(run)["test_images"] == len(then["test"])
