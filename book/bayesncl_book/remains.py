"""The figures that compare the models at equal density, by prevalence, and by dimensions kept."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book.figures import seeds_along
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.display.comparison import seeds_by_arm
from bayesncl_lite.plots import arm_colour
from bayesncl_lite.scoring.controls import MIN_SUPPORT
from bayesncl_lite.scoring.table import SCORES


def lead_at_equal_support(rows: pd.DataFrame) -> pd.Series:
    """BayesNCL's lead in SC over usable dimensions, by seed, when NCL's are active on as few images.

    Thinning scales NCL's supports with its density. Its score there is read off its recorded curve.
    """
    leads = {}
    for seed, runs in rows.groupby("seed"):
        ncl, gated = (runs[runs.arm == arm].iloc[0] for arm in ("NCL", "BayesNCL"))
        wide, narrow = (
            each[each >= MIN_SUPPORT].mean() for each in unpacked([ncl.dim_support, gated.dim_support])
        )
        densities, scores = unpacked(ncl[["curve.density", "curve.consistency_supported"]])
        thinned = np.interp(np.log(ncl.density * narrow / wide), np.log(densities), scores)
        leads[seed] = gated.consistency_supported - thinned
    return pd.Series(leads)


def passing(rows: pd.DataFrame) -> pd.DataFrame:
    """For each run and each quarter of its dimensions, from rarest to commonest, the percent that passes.

    It takes the dimensions that are usable before the gate, as the column `prevalence_pass` does.
    """
    found = []
    for _, run in rows.iterrows():
        before, after = unpacked(run[["dim_support_ungated", "dim_support"]])
        each = pd.DataFrame({"before": before, "after": after}).query(f"before >= {MIN_SUPPORT}")
        quarters = 1 + pd.qcut(each.before.rank(method="first"), 4, labels=False).rename("quarter")
        passed = (100 * each.after / each.before).groupby(quarters).mean().rename("passed")
        found.append(passed.reset_index().assign(arm=run.arm, seed=run.seed))
    return pd.concat(found, ignore_index=True)


def against_prevalence(rows: pd.DataFrame) -> Figure:
    """What passes by quarter of prevalence, and the rank correlation of the two."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 2.8))
    styles = iter(("-", "--", ":"))
    for arm, runs in passing(rows).groupby("arm", sort=False):
        seeds_along(left, runs.quarter, runs.passed, arm_colour(str(arm)), str(arm), next(styles))
    left.set(xlabel="quarter of the dimensions, rarest first", ylabel="let through (%)", xticks=range(1, 5))
    left.legend(fontsize=8)
    seeds_by_arm(right, rows, "prevalence_pass")
    right.set(xlabel="correlation with prevalence", xlim=(0, None))
    return figure


def against_kept(rows: pd.DataFrame, by_batch: pd.DataFrame) -> Figure:
    """Retrieval against the dimensions kept in `rows`, and at one cut in the rows `by_batch`."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 2.8))
    lines = (
        ("NCL", "NCL", "", "-"),
        ("thinned NCL", "NCL", "matched.", "--"),
        ("BayesNCL", "BayesNCL", "", "-"),
    )
    for label, arm, prefix, style in lines:
        runs = rows[rows.arm == arm].filter(regex=f"^{prefix}retrieval_p5_d")
        dots = runs.rename(columns=lambda name: int(name.rpartition("_d")[2])).melt()
        seeds_along(left, dots.variable, dots.value, arm_colour(arm), label, style)
    left.set(xscale="log", xlabel="dimensions kept", ylabel=SCORES["retrieval_p5"].axis, ylim=(0, None))
    left.set_xticks([16, 64, 256], ["16", "64", "256"])
    left.minorticks_off()
    left.legend(fontsize=8)
    seeds_by_arm(right, by_batch, "retrieval_p5")
    return figure
