"""The gain in SC beside the gain with shuffled labels, for every pair of long runs in the records."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book.settings import (
    DINOV2,
    FROZEN,
    PAPERS_NETWORK,
    PRETRAINED,
    SC,
    SHUFFLED,
    SMALL,
    Setting,
)
from bayesncl_book.studies import records
from bayesncl_book.studies.grids import STUDIES
from bayesncl_book.studies.measures import unpacked
from bayesncl_book.tables import at_shared_seeds
from bayesncl_lite import plots
from bayesncl_lite.scoring.controls import MIN_SUPPORT

LONG = ("heads", "paper-cifar")  # the presets at which a run takes about 10,000 steps or more
OTHER = "other networks"
MARKS = {  # colour, marker and area
    FROZEN.name: (plots.BLUE, "o", 20),
    SMALL.name: (plots.GREEN, "s", 28),
    OTHER: (plots.GREY, "^", 28),
    PAPERS_NETWORK.name: (plots.VERMILION, "*", 190),
}


def long_settings() -> list[Setting]:
    """Every place in the records where a long run of BayesNCL may have one of NCL beside it."""
    found = []
    for study in STUDIES:
        rows = records.read(study)
        for scale, dataset, arm in rows[["scale", "dataset", "arm"]].drop_duplicates().to_numpy():
            if scale in LONG and arm.startswith("BayesNCL"):
                found.append(
                    Setting(_network(study, scale), study, scale, dataset, arm.removeprefix("BayesNCL"))
                )
    return found


def _network(study: str, scale: str) -> str:
    if scale == FROZEN.scale and study != DINOV2.study:
        return FROZEN.name
    return {each.study: each.name for each in (PAPERS_NETWORK, SMALL)}.get(study, OTHER)


def gains(setting: Setting) -> pd.DataFrame:
    """BayesNCL minus NCL by seed, with stored statistics: the one mode that every record has."""
    rows = at_shared_seeds(setting.rows(), "NCL", "BayesNCL").set_index("seed")
    supports = rows.reindex(columns=["dim_support"]).dim_support
    working = supports.map(lambda cell: (unpacked([cell]) >= MIN_SUPPORT).sum(), na_action="ignore")
    scores = pd.DataFrame({"gain": rows[SC], "shuffled": rows[SHUFFLED], "working": working.astype(float)})
    gated = rows.arm == "BayesNCL"
    where = {
        "network": setting.name,
        "study": setting.study,
        "suffix": setting.suffix,
        "run": rows.run[gated],
    }
    return (scores[gated] - scores[~gated]).assign(**where)


def pairs() -> pd.DataFrame:
    """`gains` of every pair of long runs. A run that several studies share counts once."""
    return pd.concat(map(gains, long_settings())).reset_index().drop_duplicates("run")


def figure(found: pd.DataFrame) -> Figure:
    """A point for each of `pairs`, and a ring for each seed of the pretrained network."""
    drawing, axis = plt.subplots(figsize=(6.4, 3.9))
    axis.axline((0, 0), slope=1, color=plots.GREY, linewidth=0.8, label="all of the gain is chance")
    for network, (colour, marker, area) in MARKS.items():
        each = found[found.network == network]
        axis.scatter(each.shuffled, each.gain, area, colour, marker=marker, linewidths=0, label=network)
    short = gains(PRETRAINED)
    label = f"{PRETRAINED.name}\n(short runs)"
    axis.scatter(short.shuffled, short.gain, 28, facecolors="none", edgecolors=plots.ORANGE, label=label)
    axis.set(xlabel="gain with shuffled labels (points)", ylabel="gain in SC (points)")
    drawing.legend(loc="outside right center")
    return drawing
