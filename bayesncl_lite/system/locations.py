"""Where data lives, and which version of the code is running."""

import functools
import importlib.metadata
import importlib.resources
import json
import os
import subprocess
from pathlib import Path

from .hashing import of_files

PACKAGE = Path(str(importlib.resources.files("bayesncl_lite"))).resolve()
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "_toc.yml").exists() else None
MODELS = CHECKOUT / "data/models" if CHECKOUT else PACKAGE / "_models"  # the trained runs that come with it


def data_folder() -> Path:
    """`BAYESNCL_DATA`; else `data/` in the checkout; else, when installed, `~/.cache/bayesncl`."""
    if named := os.environ.get("BAYESNCL_DATA"):
        return Path(named).expanduser()
    return CHECKOUT / "data" if CHECKOUT else Path.home() / ".cache" / "bayesncl"


def shared_runs() -> Path:
    """Where the chapters, the studies and the command `compare` keep the runs that they use again."""
    return data_folder() / "runs" / "shared"


@functools.cache
def code_hash() -> str:
    """A hash of the package's Python files."""
    return of_files(sorted(PACKAGE.rglob("*.py")))[:10]


@functools.cache
def commit() -> str:
    """The package's git commit, with `+` if its source has uncommitted changes; else its version."""

    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=CHECKOUT, capture_output=True, text=True, check=True
        ).stdout

    try:
        if CHECKOUT:
            changed = git("status", "--porcelain", "--untracked-files=no", "--", "*.py")
            head = git("rev-parse", "--short=12", "HEAD").strip()
            return f"{head}+" if changed else head
        package = importlib.metadata.distribution("bayesncl-lite")
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id", "")[:12] or f"v{package.version}"
    except (OSError, subprocess.CalledProcessError, importlib.metadata.PackageNotFoundError):
        return "unknown"
