"""Run a study's grid: skip what is recorded, train what is not, and add a row as each run ends."""

import dataclasses
import functools
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bayesncl_book.studies import acceleration, cost, records, sparsity
from bayesncl_book.studies.grids import STUDIES, Study, declared
from bayesncl_book.studies.records import FROZEN
from bayesncl_lite.config import BUILT_IN, Config
from bayesncl_lite.legacy import FORMAT_1
from bayesncl_lite.readers import load_data
from bayesncl_lite.runs.accelerated import Accelerated
from bayesncl_lite.runs.encoding import stages_by_batch_statistics
from bayesncl_lite.runs.folder import Run
from bayesncl_lite.runs.rows import PROVENANCE, check_labelled, fingerprints, row_of
from bayesncl_lite.runs.settings import resolved
from bayesncl_lite.runs.training import train_run
from bayesncl_lite.scoring.table import SCORES
from bayesncl_lite.system import UserError, hardware
from bayesncl_lite.system.files import replacing, write_atomically
from bayesncl_lite.system.locations import code_hash, commit

CHECK_SHARE = 0.25  # of a study's minutes, at most, go to finding the fastest way to step

Measure = Callable[[Run], Mapping[str, Any]]


@dataclass(frozen=True)
class Job:
    """One run of a study."""

    scale: str  # the preset, and any settings changed by hand
    dataset: str
    arm: str
    config: Config
    study: Study  # as declared at the job's preset

    @property
    def key(self) -> dict[str, Any]:
        values = (self.scale, self.dataset, self.arm, self.config.seed, self.config.digest())
        return dict(zip(records.KEY, values, strict=True))

    @property
    def keys(self) -> list[dict[str, Any]]:
        """Its key, and that of a row from before outsized steps were skipped."""
        return [
            self.key,
            self.key | {"run": self.config.replace(spike_limit=FORMAT_1["spike_limit"]).digest()},
        ]


class OutOfTime(Exception):
    """The minutes that a study was given are over."""


@dataclass
class _Clock:
    deadline: float
    has_saved: bool = False  # a call always gets somewhere, or repeating it would never end

    def after_saving(self, _: object = None) -> None:
        self.has_saved = True
        self.watch()

    def watch(self, *_: object) -> None:
        if self.has_saved and time.monotonic() > self.deadline:
            raise OutOfTime

    def train(self, root: Path, config: Config) -> Run:
        """The run, unless time is up after one of its epochs, or of the encoder that it trains first."""
        return train_run(config, shared=root, on_epoch=self.after_saving, on_encoder_epoch=self.after_saving)


def plan(
    name: str, preset: str | None = None, seeds: Sequence[int] | None = None, **changes: Any
) -> list[Job]:
    """The study's runs, seed by seed. `changes` are settings for all of them, and may not fight an arm's."""
    if name not in STUDIES:
        raise UserError(f"study must be one of {', '.join(STUDIES)}; got {name!r}")
    preset = preset or STUDIES[name].preset
    study = declared(name, preset)
    paths: dict[str, Any] = {key: changes.pop(key) for key in ("data", "classes", "labels") if key in changes}
    if (study.datasets[0] in BUILT_IN) == ("data" in paths):
        need = "has its own data sets, and takes no --data" if paths else "needs --data FOLDER"
        raise UserError(f"study {name} {need}")
    _refuse_overridden(name, study, changes)
    if study.prepare:
        paths["data"] = study.prepare(Path(paths["data"]).expanduser())
    named = {k: v for k, v in sorted(changes.items()) if k in Config().identity() or k == "precision"}
    scale = " ".join([preset, *(f"{key}={value}" for key, value in named.items())])
    at_scale = {**study.changes, **(study.at_lite if preset == "lite" else {})}
    base = resolved(Config.preset(preset, **at_scale | changes | paths))
    counts = {(dataset, arm): study.seeds(dataset, arm) for dataset in study.datasets for arm in study.arms}

    def job(seed: int, dataset: str, arm: str) -> Job:
        data = base.data if "data" in paths else dataset
        own = {"encoder_seed": seed} if study.own_encoders else {}
        return Job(scale, dataset, arm, base.replace(data=data, seed=seed, **own, **study.arms[arm]), study)

    return [
        job(seed, *cell)
        for seed in (range(max(counts.values())) if seeds is None else seeds)
        for cell, count in counts.items()
        if count > (seed if seeds is None else 0)
    ]


def _refuse_overridden(name: str, study: Study, changes: dict[str, Any]) -> None:
    for arm, settings in study.arms.items():
        for key in sorted(changes.keys() & settings.keys()):
            untrained = (key, settings[key]) == ("epochs", 0)  # a baseline for any length
            if settings[key] != changes[key] and not untrained:
                raise UserError(
                    f"study {name} sets {key} itself (its arm {arm!r} has {settings[key]}), "
                    f"so it takes no --{key.replace('_', '-')}"
                )


def pending(name: str, jobs: Sequence[Job], folder: Path) -> list[Job]:
    """The jobs that have no row yet."""
    return [job for job, row in zip(jobs, _rows(name, jobs, folder), strict=True) if row is None]


def _rows(name: str, jobs: Sequence[Job], folder: Path) -> list[dict[str, Any] | None]:
    rows = records.read_file(folder / f"{name}.csv").to_dict("records")
    by_key = {tuple(row[column] for column in records.KEY): row for row in rows}
    return [next(filter(None, (by_key.get(tuple(key.values())) for key in job.keys)), None) for job in jobs]


def _check_recorded(name: str, jobs: Sequence[Job], folder: Path, say: Callable[[str], None]) -> None:
    """Rows from other images cannot join ours. Rows from other code stay valid, but are pointed out."""
    recorded = [(job, row) for job, row in zip(jobs, _rows(name, jobs, folder), strict=True) if row]
    for job, row in recorded:
        if job.config.data not in BUILT_IN:
            now = fingerprints(load_data(job.config))
            if any(isinstance(row.get(key), str) and row[key] != value for key, value in now.items()):
                raise UserError(
                    f"{job.config.data} has changed since {folder / name}.csv was recorded; "
                    "use --fresh, or another --results"
                )
    if older := sum(row.get("code") != code_hash() for job, row in recorded):
        say(f"{older} of the recorded rows come from another version of the code; --fresh repeats them")


def estimate_seconds(jobs: Sequence[Job]) -> float:
    """The jobs' operations, at the speed of a few uncompiled steps of the first one."""
    count = functools.cache(
        lambda dataset: len(load_data(next(j for j in jobs if j.dataset == dataset).config).train)
    )
    per_pair = functools.cache(cost.flops_per_pair)
    total = sum(per_pair(job.config.replace(seed=0)) * job.config.epochs * count(job.dataset) for job in jobs)

    config = jobs[0].config.replace(compile=False, epochs=1)
    config = config.replace(batch_size=min(config.batch_size, max(2, count(jobs[0].dataset))))
    device = hardware.choose_device(config.device)
    with hardware.seeded(device, 0):
        learner = Accelerated(config, device, 10)
        views = cost.blank_views(learner.model, 2 * config.batch_size, device)
        fastest = math.inf
        for index in range(3):
            started = time.perf_counter()
            learner.step(views, index)["loss"].item()  # reading the result waits for a GPU
            fastest = min(fastest, time.perf_counter() - started)
    return total / (per_pair(config) * config.batch_size) * fastest


def run_study(
    name: str,
    jobs: Sequence[Job],
    folder: Path,
    say: Callable[[str], None] = print,
    dry_run: bool = False,
    minutes: float = math.inf,
) -> None:
    """Complete `folder/name.csv`. After a kill or `OutOfTime`, the same call resumes."""
    clock, path = _Clock(time.monotonic() + 60 * minutes), folder / f"{name}.csv"
    todo = pending(name, jobs, folder)
    say(f"{name}: {len(jobs)} runs, {len(jobs) - len(todo)} recorded, {len(todo)} to do")
    _check_recorded(name, jobs, folder, say)
    if todo and todo[0].study.on_gpu and not dry_run:
        todo = _at_their_fastest(todo, folder / f"{name}-device.json", say, CHECK_SHARE * 60 * minutes)
    elif new := [job for job in todo if not _shared(job, folder)]:
        say(f"training {len(new)} of them takes about {estimate_seconds(new) / 60:,.1f} minutes here")
    if dry_run:
        return
    for number, job in enumerate(todo, 1):
        clock.watch()
        row = _shared(job, folder) or _trained_and_scored(job, path, clock, say)
        records.append(path, job.key | row)
        clock.has_saved = True
        say(f"[{number}/{len(todo)}] {job.dataset}, {job.arm}, seed {job.config.seed}")
        if others := _on_other_weights(job, row, path):
            say(f"    its frozen weights may differ from those of {others} rows; --fresh gives all the same")


def _trained_and_scored(job: Job, path: Path, clock: _Clock, say: Callable[[str], None]) -> dict[str, Any]:
    """The job's row for the file `path`."""
    root, measure = records.runs_folder(path.parent), job.study.measure
    if isinstance(measure, sparsity.Thinning):
        other = job.config.replace(**measure.other)
        density = _recorded_density(job, other, path)
        if density is None and other != job.config:
            say(f"{job.arm} is thinned to the density of {other.method}, which has no row yet and goes first")
            density = sparsity.train_density(clock.train(root, other))
        measure = functools.partial(measure, density=density)
    if job.study.keeps_features:
        measure = functools.partial(_keeping_features, job, path.with_suffix(""), measure)
    return measured(job.config, root, measure, clock)


def _recorded_density(job: Job, other: Config, path: Path) -> float | None:
    """From the row of `other`, so that a study goes on without that run's weights."""
    rows = records.read_file(path).reindex(columns=[*records.KEY, sparsity.TRAIN_DENSITY])
    found = rows[(rows.scale == job.scale) & (rows.run == other.digest())][sparsity.TRAIN_DENSITY].dropna()
    return float(found.iloc[-1]) if len(found) else None


def _at_their_fastest(
    jobs: Sequence[Job], path: Path, say: Callable[[str], None], seconds: float
) -> list[Job]:
    """The jobs, each to be run as `acceleration.examine` chose. Its findings are kept in `path`."""
    config = jobs[0].config
    device = hardware.choose_device(config.device)
    origin = {"hardware": hardware.describe(device), "torch": torch.__version__, "scale": jobs[0].scale}
    origin |= {"code": code_hash(), "compile": str(config.compile)}
    found = json.loads(path.read_text()) if path.exists() else {}
    if not origin.items() <= found.items():
        say(f"checking {origin['hardware']} against the CPU")
        found = {}
    if acceleration.untried(config, found):
        found = acceleration.examine(config, say=say, seconds=seconds, earlier=found) | origin
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(found | {"commit": commit()}, indent=2) + "\n")
    if speed := found.get(f"{found['chosen']}_pairs_per_s"):
        minutes = config.epochs * len(load_data(config).train) / speed / 60
        say(f"using {found['chosen']}: a run takes about {minutes:,.1f} minutes")
    chosen = acceleration.VARIANTS[found["chosen"]]
    return [dataclasses.replace(job, config=job.config.replace(**chosen)) for job in jobs]


def _keeping_features(job: Job, stem: Path, measure: Measure | None, run: Run) -> Mapping[str, Any]:
    """`measure`, after saving the test features: the weights may stay on a borrowed machine."""
    encoding, test = run.encode(), run.data.test
    (by_batch,) = stages_by_batch_statistics(run.model, test.images, ("g",))
    arrays = {"features": encoding.g.half(), "z": encoding.z.half(), "batch_statistics": by_batch.half()}
    arrays |= {"gates": encoding.mask > 0.5, "labels": torch.as_tensor(test.labels)}
    name = f"{stem.name}-{job.arm.replace(' ', '-')}-{job.config.seed}-{job.key['run']}.npz"
    with replacing(stem.with_name(name)) as file:
        np.savez_compressed(file, **{key: value.numpy() for key, value in arrays.items()})  # type: ignore[arg-type]
    return measure(run) if measure else {}


def _on_other_weights(job: Job, row: Mapping[str, Any], path: Path) -> int:
    """How many rows beside `row` name other frozen weights, or none. Each processor trains its own."""
    if FROZEN not in row:
        return 0
    rows = records.read_file(path, dtype=str)
    beside = rows[(rows.scale == job.scale) & (rows.dataset == job.dataset)]
    return int((beside[FROZEN] != row[FROZEN]).sum())


def _shared(job: Job, folder: Path) -> dict[str, Any] | None:
    """Another study's row for the same run. A study with measures of its own shares run folders instead."""
    if job.study.measure:
        return None
    config = job.config
    origin = (*PROVENANCE, *records.FINGERPRINTS, FROZEN)
    common = {
        *config.identity(),
        *origin,
        "train_seconds",
        "final_loss",
        "loss_rise",
        "skipped_steps",
        *SCORES,
    }
    dtype = hardware.precision_name(config.precision, hardware.choose_device(config.device))
    same = {"run": job.key["run"], "code": code_hash(), "dtype": dtype}
    for row in _all_rows(folder):
        if same.items() <= row.items() and fingerprints(load_data(config)).items() <= row.items():
            return {column: value for column, value in row.items() if column in common}
    return None


def _all_rows(folder: Path) -> Iterator[dict[str, str]]:
    for study in STUDIES:
        yield from records.read_file(folder / f"{study}.csv", dtype=str, keep_default_na=False).to_dict(
            "records"
        )


def measured(
    config: Config, root: Path, measure: Measure | None = None, clock: _Clock | None = None
) -> dict[str, Any]:
    """The settings, origin and scores of a run, which is first trained under `root` if need be.

    The clock may stop it after any epoch, and in the scoring at any batch of images.
    """
    check_labelled(config)
    clock = clock or _Clock(math.inf)
    run = clock.train(root, config)
    run.model.backbone.register_forward_pre_hook(clock.watch)
    row = row_of(run, config.device)
    clock.watch()
    return row | dict(measure(run) if measure else {})
