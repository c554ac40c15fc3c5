"""Whether a stored run is the one that is asked for: the same settings, data and results."""

from pathlib import Path

from ..config import BUILT_IN, OWN_ENCODER, Config
from ..parts import registry
from ..readers.splitting import record_of
from ..readers.tables import file_and_key
from ..system import UserError
from . import self_check
from .folder import PLACES, Run
from .job import Job
from .settings import FROM_BACKBONE, FROM_DATA, LENGTH_LIMITS, SIZES

START_AGAIN = "fresh=True or --fresh trains it again"


def may_be_same_run(run: Run, config: Config) -> bool:
    """A first look, which reads no data."""
    undecided = {*SIZES, *FROM_DATA, *(FROM_BACKBONE if config.frozen_from else ())}
    return _different_settings(run, config).keys() <= undecided


def check_same_run(run: Run, job: Job, fresh: bool = False) -> None:
    """Refuse a run of other settings or data. With `fresh`, the data may have changed in place."""
    different = _different_settings(run, job.config)
    if fresh:  # settings that are newer than the run do not count
        different = {name: text for name, text in different.items() if name in run.manifest["config"]}
    if fresh and job.config.steps and job.config.steps == run.config.steps:  # other data gives other epochs
        different = {name: text for name, text in different.items() if name not in FROM_DATA}
    if not _sizes_matter(run, job):
        different = {name: text for name, text in different.items() if name not in SIZES}
    if different:
        raise UserError(
            f"{run.folder} holds a different run ({'; '.join(different.values())}); "
            "give its settings, or choose another folder"
        )
    if run.manifest.get("imported", {}).get("sha256") != (job.imported or {}).get("sha256"):
        raise UserError(f"{run.folder} holds a run of another origin; choose another folder")
    # Scenes are fixed by the settings, and their rounding may differ between processors.
    same_data = job.config.data == "scenes" or run.manifest.get("data_fingerprint") == job.data.fingerprint()
    if not same_data and not (fresh and run.config.data == job.config.data):
        raise UserError(
            f"{run.folder} was trained on other images than {job.config.data} now holds; "
            "choose another folder"
        )
    if run.manifest.get("frozen_weights", "") != job.frozen_weights and not fresh:
        raise UserError(
            f"{run.folder} froze other weights than {job.config.frozen_from} now gives; choose another folder"
        )


def check_same_results(run: Run) -> None:
    """Refuse a run whose features, loss or gradient today's code would change."""
    stored = run.stored_self_check
    if stored and not self_check.gives_the_same_loss(run.model, stored):  # `model` checks the features
        changed = registry.named(run.config) or "the code"
        raise UserError(
            f"{run.folder} was trained with another loss, so {changed} has changed; {START_AGAIN}"
        )


def changed_conditions(run: Run, job: Job) -> dict[str, str]:
    """What else differs, in words, by its key in the manifest."""
    words = {
        "code": "the package's code has changed since",
        "dtype": f"it was trained in {run.manifest.get('dtype')}, not {job.manifest['dtype']}",
    }
    return {key: text for key, text in words.items() if run.manifest.get(key) != job.manifest[key]}


def moved_places(run: Run, config: Config) -> dict[str, str]:
    """The settings that name the run's files in a new place. Their contents tell if they are the same."""
    moved = {}
    for name in (*PLACES, "frozen_from"):
        old, new = getattr(run.config, name), getattr(config, name)
        if old == new or {old, new} & {"", OWN_ENCODER, *BUILT_IN}:
            continue
        if name in ("data", "frozen_from") or not Path(file_and_key(old)[0]).exists():
            moved[name] = new
    return moved


def _sizes_matter(run: Run, job: Job) -> bool:
    """Whether a limit on the number of a user's images may be what tells the two apart."""
    stored, asked = run.split_record, record_of(job.data)
    if not stored:
        return True
    reached = (
        0 < getattr(config, f"{split}_size") <= len(images)
        for config, record in ((run.config, stored), (job.config, asked))
        for split, images in record.items()
    )
    return stored != asked and any(reached)


def _different_settings(run: Run, config: Config) -> dict[str, str]:
    ours, theirs = config.identity(), run.config.identity()
    ours, theirs = ({k: "not given" if v == "" else v for k, v in each.items()} for each in (ours, theirs))
    ignored = {*moved_places(run, config), *LENGTH_LIMITS}
    return {
        name: f"{name} is {theirs[name]} there, {ours[name]} here"
        for name in ours
        if name not in ignored and ours[name] != theirs[name]
    }
