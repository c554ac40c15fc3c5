"""Take a folder for a run: lock it, refuse it if it holds anything else, and write the manifest."""

import contextlib
import itertools
import json
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from ..readers.copies import sketches
from ..readers.splitting import record_of
from ..system import UserError, distributed
from ..system.files import PARTIAL, leftovers, link_or_copy, write_atomically, writing_to
from ..system.formats import write_tensors
from . import guards
from .checkpoint import damage_in
from .folder import (
    BACKBONE,
    CHECKPOINT,
    FILES,
    IMAGES,
    LOCK,
    MANIFEST,
    SEEN_BY_BACKBONE,
    SKETCHES,
    Run,
    saved_run,
)
from .job import Job


@contextlib.contextmanager
def claimed(folder: Path, job: Job, fresh: bool = False) -> Iterator[None]:
    """Be the only writer of `folder`. If an error ends that before anything is saved, no trace is left."""
    _check_free(folder, job, fresh)
    existed, first = folder.exists(), distributed.rank() == 0
    distributed.barrier()
    with contextlib.ExitStack() as stack:
        if first:
            with writing_to(folder):
                try:
                    stack.enter_context(filelock.FileLock(folder / LOCK, timeout=0))
                except filelock.Timeout:
                    raise UserError(f"another process is training in {folder}") from None
            _check_free(folder, job, fresh)  # another process may have been faster
            _begin(folder, job, fresh)
        distributed.barrier()
        try:
            yield
        except Exception:
            if first and not existed and not saved_run(folder):
                stack.close()
                shutil.rmtree(folder, ignore_errors=True)
            raise
        distributed.barrier()


def is_busy(folder: Path) -> bool:
    """Whether another process is training there."""
    try:
        with filelock.FileLock(folder / LOCK, timeout=0):
            return False
    except filelock.Timeout:
        return True


def is_stopped_fresh_start(run: Run, job: Job) -> bool:
    """Whether the same command with `fresh` began this run, and can resume it."""
    if not (run.manifest.get("fresh") and (run.folder / CHECKPOINT).exists()):
        return False
    try:
        guards.check_same_run(run, job)
        guards.check_same_results(run)
    except UserError:
        return False
    return run.manifest["code"] == job.manifest["code"]


def _check_free(folder: Path, job: Job, fresh: bool) -> None:
    """Refuse a folder that holds anything but this same run, or a start that saved nothing."""
    if folder.is_file():
        raise UserError(f"{folder} is a file, not a folder")
    if run := saved_run(folder):
        guards.check_same_run(run, job, fresh)
    elif (folder / MANIFEST).exists():
        Run(folder)  # refuses another program's run.json
    elif folder.exists() and set(folder.iterdir()) - {folder / LOCK, *leftovers(folder, FILES)}:
        raise UserError(f"{folder} is not empty and is not a run; choose another folder")


def _begin(folder: Path, job: Job, fresh: bool) -> None:
    for leftover in leftovers(folder, FILES):
        leftover.unlink()
    if fresh and (run := saved_run(folder)):
        if damage := damage_in(folder):
            kept = _set_aside(run)
            warnings.warn(f"{damage}; training starts again, and the old files are in {kept}", stacklevel=2)
        elif not is_stopped_fresh_start(run, job):
            _set_aside(run)
    if run := saved_run(folder):
        _resume(run, job)
        return
    _write_manifest(folder, job.manifest | {"fresh": fresh})
    for name in (IMAGES, SKETCHES, BACKBONE):  # of a start that saved nothing
        (folder / name).unlink(missing_ok=True)
    if job.data.train.hashes:
        images = {**record_of(job.data), SEEN_BY_BACKBONE: job.seen_by_backbone.hashes}
        write_atomically(folder / IMAGES, json.dumps(images))
        seen = {"train": sketches(job.data.train), SEEN_BY_BACKBONE: job.seen_by_backbone.sketches}
        write_tensors(folder / SKETCHES, {key: values.half() for key, values in seen.items()})


def _resume(run: Run, job: Job) -> None:
    """Check the stored run, and note in its manifest what has changed since."""
    guards.check_same_results(run)
    manifest = run.manifest | {"config": run.manifest["config"] | guards.moved_places(run, job.config)}
    if changed := guards.changed_conditions(run, job):
        outcome = "kept as it is" if run.finished else "resumed"
        causes = " and ".join(changed.values())
        warnings.warn(f"{run.folder} is {outcome}, but {causes}; {guards.START_AGAIN}", stacklevel=2)
    if not run.finished:
        for key in changed:  # the manifest names every code and precision that trained the run
            earlier = run.manifest.get(key, "unknown").split("+")
            manifest[key] = "+".join(dict.fromkeys([*earlier, job.manifest[key]]))
    if manifest != run.manifest:
        _write_manifest(run.folder, manifest)


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    write_atomically(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")


def _set_aside(run: Run) -> Path:
    """Move the run's files to a subfolder. All are there before any is removed, so a kill loses none."""
    folder = run.folder
    users_files = {path.resolve() for path in run.inputs[len(FILES) :]}
    files = [p for p in folder.iterdir() if p.is_file() and p.name != LOCK and p.resolve() not in users_files]
    kept = next(path for n in itertools.count(1) if not (path := folder / f"earlier-{n}").exists())
    partial = kept.with_suffix(PARTIAL)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    for path in files:
        link_or_copy(path, partial / path.name)
    partial.rename(kept)
    # The checkpoint goes first, so that what a kill leaves here is never resumed.
    for path in sorted(files, key=lambda path: path.name != CHECKPOINT):
        if path.name != MANIFEST:
            path.unlink()
    return kept
