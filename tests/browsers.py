"""Fixtures for a Chromium and a JupyterLab of the tests' own."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("BAYESNCL_CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
# What is left of Markdown, MyST or an f-string when it has not been rendered, and the text to search.
MARKUP = re.compile(r"\{[a-z:]+\}|`|:::|\*\*(?!\d)|\$|\\[a-z]{2,}|\]\(|<!--|\{\w[\w.]*:[,+.\d]+[f%]\}")
PROSE = """root => {
    const copy = root.cloneNode(true);
    copy.querySelectorAll("pre, code, .sig, mjx-container, script, style").forEach(each => each.remove());
    return copy.textContent;
}"""


def swipe(slider, right, down):
    """Put a finger near a slider's left end and move it. The tab must have `has_touch`."""
    box, device = slider.bounding_box(), slider.page.context.new_cdp_session(slider.page)
    x, y = box["x"] + 10, box["y"] + box["height"] / 2
    for step in range(6):
        finger = {"x": x + right * step / 5, "y": y + down * step / 5}
        kind = "touchMove" if step else "touchStart"
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    slider.page.wait_for_timeout(150)  # a finger that rests does not fling the page
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("browser tests skipped: no Chromium on PATH or in BAYESNCL_CHROMIUM")
    from playwright.sync_api import sync_playwright  # a borrowed GPU has none, and needs none

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture(scope="module")
def lab(lab_server):
    """JupyterLab's folder, and its address with a place for a path. No earlier notebook is open."""
    for workspace in lab_server[0].glob("JUPYTER_CONFIG_DIR/lab/workspaces/*"):
        workspace.unlink()
    return lab_server


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory, scratch_data_folder):
    folder = tmp_path_factory.mktemp("lab")
    settings = folder / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    # Draw every cell, not just those on screen.
    (settings / "tracker.jupyterlab-settings").write_text(json.dumps({"windowingMode": "none"}))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port, token = free.getsockname()[1], secrets.token_hex()
    options = [
        "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}",
        f"--IdentityProvider.token={token}",
        "--LabApp.news_url=None", "--LabApp.extension_manager=readonly", "--expose-app-in-browser",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LanguageServerManager.autodetect=False",
    ]  # fmt: skip
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    environment = os.environ | {name: str(folder / name) for name in folders}
    with subprocess.Popen(
        [Path(sys.executable).parent / "jupyter-lab", *options], cwd=folder, env=environment
    ) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield folder, f"http://127.0.0.1:{port}/lab{{}}?token={token}"
        finally:
            server.terminate()
