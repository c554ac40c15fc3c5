"""The package as others get it: from a wheel or a git URL, away from the checkout and the book's tools."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient
from notebooks import ROOT
from packaging.requirements import Requirement

USE = """
import json, sys, numpy, bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.explorers.gates import gate_explorer
from bayesncl_book.models import load_or_train
from bayesncl_book.studies.records import SHIPPED

assert main(["train", "--out", "run", "--no-evaluate", *flags]) == 0
run = bl.load("run")
numpy.savez("g.npz", features=run.encode().g, labels=run.data.test.labels)
frozen = bl.train(run.config, frozen_from=load_or_train(data="scenes", method="cl").folder, epochs=1)
bl.report(run, out="report.html")
for command in ("evaluate run --json", "audit g.npz g.npz --json"):
    assert main(command.split()) == 0
places = {"package": bl.__file__, "records": str(SHIPPED), "frozen": frozen.config.frozen_from}
print(json.dumps(places | {"explorer": gate_explorer().to_html()}))
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pip(command, *arguments):
    offline = ["--no-deps", "--no-cache-dir", "--no-build-isolation", "--no-index"]
    call(sys.executable, "-m", "pip", command, *offline, *arguments)


def needed(name, extras=("",), seen=None):
    """The installed distributions that `name` needs, with itself, by name."""
    seen = {} if seen is None else seen
    found = importlib.metadata.distribution(name)
    if (key := (found.name, *extras)) not in seen:
        seen[key] = found
        for each in map(Requirement, found.requires or ()):
            if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras):
                needed(each.name, ("", *sorted(each.extras)), seen)
    return {each.name: each for each in seen.values()}


def clean_environment(folder):
    """A Python with a kernel, pip and the package's dependencies. They are linked, as torch is large."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    wanted = needed("bayesncl-lite") | needed("ipykernel") | needed("pip")
    del wanted["bayesncl-lite"]
    for each in wanted.values():
        for top in {line.split("/")[0].split(",")[0] for line in each.read_text("RECORD").splitlines()}:
            if top not in ("..", "__pycache__") and not (site / top).exists():
                (site / top).symlink_to(each.locate_file(top))
    return folder / "bin/python", site


def test_a_downloaded_chapter_says_how_to_install_and_the_install_works(tmp_path, tiny_flags):
    python, site = clean_environment(tmp_path / "venv")
    (work := tmp_path / "work").mkdir()
    pip("wheel", "--wheel-dir", work, ROOT)
    (wheel,) = work.glob("*.whl")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PIP_NO_INDEX": "1", "PIP_COMPILE": "false", "BAYESNCL_DATA": str(work / "data")}
    manager = AsyncKernelManager()
    manager.kernel_spec.argv[0] = str(python)
    chapter = nbformat.read(ROOT / "book/infonce.ipynb", 4)
    install, parameters, imports = (cell.source for cell in chapter.cells[2:5])
    client = NotebookClient(chapter, km=manager, allow_errors=True)

    def run(source):
        return client.execute_cell(nbformat.v4.new_code_cell(source), 0).outputs

    with client.setup_kernel(cwd=str(work), env=environment, cleanup_kc=True):
        (stop,) = run(install)
        shown = "\n".join(stop.traceback)
        assert "Traceback" not in shown and "download menu" in shown
        advice = re.search(r"%pip install \S+", shown)[0]
        assert advice.endswith(f" {wheel.name}")
        assert "Successfully installed" in "".join(output.text for output in run(advice))
        for source in (install, parameters, imports, f"flags = {tiny_flags}\n{USE}"):
            outputs = run(source)
            assert [output for output in outputs if output.output_type == "error"] == []
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    evaluated, audited, found = map(json.loads, printed.splitlines()[-3:])

    assert all(Path(found[name]).is_relative_to(site) for name in ("package", "records", "frozen"))
    assert "train" in call(python.with_name("bayesncl"), "--help", cwd=work, env=environment)
    assert audited["consistency"] == pytest.approx(evaluated["consistency"])
    assert "function draw" in found["explorer"] and '"kl_weight"' in found["explorer"]
    shipped, kept = (
        {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix in (".csv", ".json")}
        for folder in (Path(found["records"]), ROOT / "data/results")
    )
    assert shipped == kept and any(path.parts[0] == "paper" for path in shipped)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_an_install_from_git_has_every_file_and_knows_its_commit(tmp_path):
    site, copy = tmp_path / "site", tmp_path / "repository"
    places = {
        "bayesncl_lite": "bayesncl_lite",
        "book/bayesncl_book": "bayesncl_book",
        "data/models": "bayesncl_lite/_models",
    }
    for name in (*places, "data/results"):  # the working tree, so that what is not yet committed is tested
        shutil.copytree(
            ROOT / name, copy / name, ignore=shutil.ignore_patterns("*_cache", "__pycache__", "*.lock")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        call("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments, cwd=copy)
    pip("install", "--no-compile", "--target", site, f"git+{copy.as_uri()}")

    for source, target in places.items():
        files = [path.relative_to(copy / source) for path in (copy / source).rglob("*.*")]
        assert [file for file in files if not (site / target / file).exists()] == []
    ask = "from bayesncl_lite.system.locations import commit; print(commit())"
    known = call(sys.executable, "-c", ask, cwd=site)
    assert known.strip() == call("git", "rev-parse", "HEAD", cwd=copy)[:12]
