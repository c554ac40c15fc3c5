"""Take a folder for a run: name it, lock it, and refuse it if it holds anything else."""

import contextlib
import dataclasses
import itertools
import json
import shutil
import uuid
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import torch

from ..config import Config
from ..data import Dataset
from ..parts import registry
from ..readers.splitting import record_of
from ..system import UserError, distributed, hardware, hashing, source
from ..system.files import PARTIAL, leftovers, write_atomically, writing_to
from ..system.formats import read_tensors
from ..system.locations import commit
from . import probe
from .checkpoint import Checkpoint
from .folder import (
    CHECKPOINT,
    FILES,
    FORMAT_VERSION,
    IMAGES,
    LOCK,
    MANIFEST,
    SAVED,
    SEEN_BY_BACKBONE,
    WEIGHTS,
    Run,
    method_name,
)

Manifest = dict[str, Any]
# The modules that decide how a run comes out. Scoring is not among them.
TRAINING_CODE = (
    *("losses", "gates", "head", "model", "step", "optim", "data.views", "data.pairs", "data.neighbours"),
    *("parts.registry", "parts.backbones", "parts.pretrained", "parts.heads", "parts.objectives"),
    *("runs.accelerated", "runs.encoding", "runs.training"),
)
AFRESH = "fresh=True or --fresh trains it again"


def training_code() -> str:
    return source.fingerprint(*TRAINING_CODE)


def describe(config: Config, data: Dataset, device: torch.device, frozen_weights: str = "") -> Manifest:
    """The manifest of a run that starts now. One that lacks `levels` reads its images by the first rules."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "commit": commit(),
        "code": training_code(),
        "parts": registry.registered_parts(config),
        "config": dataclasses.asdict(config),
        "data_fingerprint": data.fingerprint(),
        "book_order": data.reading.book_order,
        "levels": data.reading.levels,
        "frozen_weights": frozen_weights,
        "train_images": len(data.train),
        "hardware": hardware.describe(device),
        "dtype": hardware.precision_name(config.precision, device),
        "torch": torch.__version__,
    }
    if data.reading.first_rules:
        del manifest["levels"]
    return manifest


def is_known(manifest: Manifest) -> bool:
    """Whether the fingerprint tells all of the code: no part is registered, and nothing is patched."""
    return not (manifest["parts"] or manifest["code"].endswith(source.PATCHED))


def default_folder(root: Path, config: Config, data: Dataset, manifest: Manifest) -> Path:
    """Two runs share a name only if their settings, data, code and precision are known to be the same."""
    stem = f"{data.name}-{method_name(config)}-{config.digest()}-"
    if not is_known(manifest):
        return root / (stem + distributed.from_first(uuid.uuid4().hex[:8]))
    making = [manifest[key] for key in ("code", "dtype", "data_fingerprint", "frozen_weights")]
    folder = root / (stem + hashing.digest(config.identity(), making, data.scoring_fingerprint())[:8])
    for stopped in () if folder.exists() else unfinished(root):
        with contextlib.suppress(UserError):
            same_data = stopped.name.startswith(f"{data.name}-")
            if same_data and not _differences(config, Run(stopped), only_stored=True):
                warnings.warn(
                    f"{stopped} is an unfinished run of these settings, but of other code, data or "
                    "precision; this one starts anew, and naming that folder as out goes on with it",
                    stacklevel=2,
                )
    return folder


def unfinished(root: Path) -> list[Path]:
    return sorted(path.parent for path in root.glob(f"*/{CHECKPOINT}"))


def has_saved(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and any((folder / name).exists() for name in SAVED)


def _differences(config: Config, there: Run, only_stored: bool) -> list[str]:
    """The settings that differ. With `only_stored`, those that are newer than the stored run do not count."""
    ours, theirs = config.identity(), there.config.identity()
    if config.frozen_from and there.config.frozen_from:
        del ours["frozen_from"]  # its weights are compared, since it may have moved
    names = [name for name in ours if name in there.manifest["config"] or not only_stored]
    return [f"{k} is {theirs[k]} there, {ours[k]} here" for k in names if ours[k] != theirs[k]]


def check_free_for(folder: Path, config: Config, manifest: Manifest, fresh: bool = False) -> None:
    """Refuse a folder that holds anything but this same run, or a start that saved nothing."""
    if folder.is_file():
        raise UserError(f"{folder} is a file, not a folder")
    if not (folder / MANIFEST).exists():
        if folder.exists() and set(folder.iterdir()) - {folder / LOCK, *leftovers(folder, FILES)}:
            raise UserError(f"{folder} is not empty and is not a run; choose another folder")
        return
    there = Run(folder)
    if not has_saved(folder):
        return
    if differences := _differences(config, there, only_stored=fresh):
        raise UserError(
            f"{folder} holds a different run ({'; '.join(differences)}); "
            "give its settings, or choose another folder"
        )
    if there.manifest.get("imported", {}).get("sha256") != manifest.get("imported", {}).get("sha256"):
        raise UserError(f"{folder} holds a run of another origin; choose another folder")
    if fresh:
        return
    # Scenes are fixed by the settings, and their rounding may differ between processors.
    if config.data != "scenes" and there.manifest.get("data_fingerprint") != manifest["data_fingerprint"]:
        raise UserError(
            f"{folder} was trained on other images than {config.data} now holds; choose another folder"
        )
    if there.manifest.get("frozen_weights", "") != manifest["frozen_weights"]:
        raise UserError(
            f"{folder} froze other weights than {config.frozen_from} now gives; choose another folder"
        )


@contextlib.contextmanager
def claimed(
    folder: Path,
    config: Config,
    data: Dataset,
    manifest: Manifest,
    fresh: bool = False,
    wait: bool = False,
    seen: Sequence[str] = (),
) -> Iterator[None]:
    """Be the only writer of `folder`. If a fault ends that before anything is saved, no trace is left.

    `seen` are the hashes of the images that a frozen backbone was trained on.
    """
    check_free_for(folder, config, manifest, fresh)
    existed, first = folder.exists(), distributed.rank() == 0
    distributed.barrier()
    with contextlib.ExitStack() as stack:
        if first:
            with writing_to(folder):
                try:
                    stack.enter_context(filelock.FileLock(folder / LOCK, timeout=-1 if wait else 0))
                except filelock.Timeout:
                    raise UserError(f"another process is training in {folder}") from None
            check_free_for(folder, config, manifest, fresh)  # another process may have won the race
            _begin(folder, data, manifest, fresh, seen)
        distributed.barrier()
        try:
            yield
        except Exception:
            if first and not existed and not has_saved(folder):
                stack.close()
                shutil.rmtree(folder, ignore_errors=True)
            raise
        distributed.barrier()


def _begin(folder: Path, data: Dataset, manifest: Manifest, fresh: bool, seen: Sequence[str]) -> None:
    """Write the manifest, or check that the run that is there can go on."""
    for leftover in leftovers(folder, FILES):
        leftover.unlink()
    if fresh and has_saved(folder) and not _is_stopped_fresh_start(Run(folder), manifest):
        _set_aside(Run(folder))
    if (folder / CHECKPOINT).exists():
        try:
            Checkpoint.read(folder)
        except UserError as error:
            kept = _set_aside(Run(folder))
            warnings.warn(f"{error}; training starts again, and the old files are in {kept}", stacklevel=2)
    if has_saved(folder):
        return _check_code(Run(folder), manifest)
    write_atomically(folder / MANIFEST, json.dumps(manifest | {"fresh": fresh}, indent=2) + "\n")
    (folder / IMAGES).unlink(missing_ok=True)
    if data.train.hashes:
        write_atomically(folder / IMAGES, json.dumps({**record_of(data), SEEN_BY_BACKBONE: list(seen)}))


def _is_stopped_fresh_start(there: Run, manifest: Manifest) -> bool:
    """Whether the same command began the run that is there, and can go on with it."""
    same = all(
        there.manifest.get(key) == manifest[key] for key in ("code", "data_fingerprint", "frozen_weights")
    )
    return (
        bool(there.manifest.get("fresh"))
        and same
        and is_known(manifest)
        and (there.folder / CHECKPOINT).exists()
    )


def _check_code(there: Run, manifest: Manifest) -> None:
    """Refuse a run whose features or loss today's code would change, and name any other difference."""
    folder, vouched = there.folder, is_known(manifest) and there.manifest.get("code") == manifest["code"]
    if not vouched and (folder / WEIGHTS).exists():
        model, stored = there.model, read_tensors(folder / WEIGHTS)[1].get("probe")  # refuses other features
        same = probe.gives_the_same_loss(model, stored) if stored else None
        code = registry.named(there.config) or "the code"
        if same is False:
            raise UserError(f"{folder} was trained with another loss, so {code} has changed; {AFRESH}")
        if same is None and manifest["parts"]:
            warnings.warn(f"{folder} cannot tell whether {code} has changed; {AFRESH}", stacklevel=2)
    causes = {
        "code": "the training code differs from the code that made it",
        "dtype": f"it was trained in {there.manifest.get('dtype')}, not {manifest['dtype']}",
    }
    if changed := [key for key in causes if there.manifest.get(key) != manifest[key]]:
        warnings.warn(
            f"{folder} is {'kept as it is' if there.finished else 'resumed'}, but "
            f"{' and '.join(causes[key] for key in changed)}; {AFRESH}",
            stacklevel=2,
        )
    if changed and not there.finished:  # it then names all the conditions that it was made under
        both = {
            k: "+".join(dict.fromkeys([*there.manifest.get(k, "unknown").split("+"), manifest[k]]))
            for k in changed
        }
        write_atomically(folder / MANIFEST, json.dumps(there.manifest | both, indent=2) + "\n")


def _set_aside(run: Run) -> Path:
    """Every file is copied before any is removed, and the copy appears all at once."""
    folder, needed = run.folder, {path.resolve() for path in run.inputs[len(FILES) :]}
    kept = next(itertools.filterfalse(Path.exists, (folder / f"earlier-{n}" for n in itertools.count(1))))
    files = [p for p in folder.iterdir() if p.is_file() and p.name != LOCK and p.resolve() not in needed]
    partial = kept.with_suffix(PARTIAL)
    partial.mkdir(exist_ok=True)
    for path in files:
        shutil.copy2(path, partial)
    partial.rename(kept)
    # The checkpoint goes first, so that what a kill leaves here is never taken for a run to go on with.
    for path in sorted(files, key=lambda path: path.name != CHECKPOINT):
        if path.name != MANIFEST:
            path.unlink()
    return kept
