"""The tables, figures and explorer of the chapter on the gain."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bayesncl_book import resnet
from bayesncl_book.notebook import explorer
from bayesncl_book.settings import HELD_OUT, PAPERS_NETWORK, SC, SHUFFLED, seeds_in_words
from bayesncl_book.studies import faint, records
from bayesncl_book.studies.catalogue import NAMES
from bayesncl_book.studies.grids import PAIR
from bayesncl_book.studies.measures import unpacked
from bayesncl_book.tables import in_words, styled_table
from bayesncl_lite import plots
from bayesncl_lite.explorers.base import Explorer, Slider
from bayesncl_lite.metrics import ACTIVE

IN_THE_PAPER = {
    SC: "SC (%)",
    "entropy_sum": "entropy by sum",
    "entropy_mean": "entropy by mean",
    "entropy_freq": "entropy by count",
    "active_ratio": "active ratio",
    "linear_top1": "linear probe (%)",
}
CONTROLS = {
    SC: "SC",
    SHUFFLED: "SC with shuffled labels",
    "consistency_supported": "SC of working features",
    HELD_OUT: "held-out SC",
    "detection": "detection",
}


def papers_scores() -> pd.DataFrame:
    """The paper's Tables 1 and 2 on CIFAR-100: a row for each arm, and a column for each score."""
    values = [[records.paper_value("main", "cifar100", arm, score) for score in IN_THE_PAPER] for arm in PAIR]
    return pd.DataFrame(values, list(PAIR), list(IN_THE_PAPER))


def beside_the_paper() -> Any:
    """Those scores beside ours, as a table for a page."""
    theirs, ours = papers_scores().T, PAPERS_NETWORK.means()[list(IN_THE_PAPER)].T
    both = theirs.add_prefix("paper's ").join(ours.add_prefix("our ")).rename(IN_THE_PAPER)
    seeds = seeds_in_words(len(PAPERS_NETWORK.lead()))
    caption = f"ResNet-18 on CIFAR-100: the paper's Tables 1 and 2, and {seeds} of ours."
    return styled_table(both).format(precision=2, na_rep="not run").set_caption(caption)


def controls() -> Any:
    """SC on the paper's network beside its chance level and the scores that chance cannot raise."""
    table = PAPERS_NETWORK.means()[list(CONTROLS)].T.rename_axis(columns=None)
    table["difference"] = [in_words(PAPERS_NETWORK.lead(score)) for score in CONTROLS]
    table["difference"] = table.difference.str.replace(" points", "").str.removesuffix(" (one seed)")
    styled = styled_table(table.rename(CONTROLS)).format("{:.1f}%", subset=list(PAIR))
    return styled.set_caption("Differences are taken before rounding.")


def papers_retrieval() -> pd.DataFrame:
    """The paper's Table 11 at five neighbours, in the form of `resnet.by_kept`."""
    values = [
        [records.paper_value("main", "cifar100", arm, f"retrieval_p5_d{kept}") for arm in PAIR]
        for kept in resnet.TABLE_11
    ]
    return pd.DataFrame(values, resnet.TABLE_11, list(PAIR))


def beside_table_11(ours: pd.DataFrame) -> Figure:
    """Retrieval against the number of features kept, in the paper and in `ours`."""
    figure, axes = plt.subplots(1, 2, figsize=(7, 2.6), sharey=True)
    tables = {"the paper's Table 11": papers_retrieval(), "ours": ours.loc[list(resnet.TABLE_11)]}
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        for arm in PAIR:
            axis.plot(table[arm], "o-", color=plots.colour(arm), markersize=4, label=arm)
        axis.set(title=title, xlabel="features kept", xticks=resnet.TABLE_11)
        axis.grid(axis="y", alpha=0.25)
    axes[0].set(ylabel="retrieval precision (%)", ylim=(0, None))
    axes[0].legend()
    return figure


def cutoff_explorer() -> Explorer:
    """The paper's network at each cut-off. Scores are means over seeds, and the dots are the first seed's."""
    runs = resnet.runs()
    means = resnet.by_cutoff(runs)
    models = {
        run.arm: {"largest": run.largest, "each": run.consistency, **means[run.arm].to_dict("list")}
        for run in runs[runs.seed == runs.seed.min()].itertuples()
    }
    texts = [f"{cutoff:.5f}".rstrip("0") for cutoff in resnet.CUTOFFS]
    slider = Slider("cutoff", "A feature fires where it exceeds", resnet.CUTOFFS, ACTIVE, texts, paper=ACTIVE)
    data = {"models": models, "stops": resnet.CUTOFFS, "seeds": seeds_in_words(runs.seed.nunique())}
    return explorer("cutoff", [slider], data)


def against_faint() -> Figure:
    """SC against the share of single-image features that the entropies imply, for the paper's models."""
    figure, axes = plt.subplots(1, 2, figsize=(7, 2.8), sharex=True, sharey=True)
    for axis, dataset in zip(axes, ("cifar100", "imagenet100"), strict=True):
        models = faint.comparable_models(dataset)
        axis.scatter(models.faint, models.consistency, 18, [plots.arm_colour(arm) for arm in models.arm])
        axis.set(title=NAMES[dataset], xlabel="implied share $f$ (%)")
    line = faint.line_through(faint.comparable_models("cifar100"))
    axes[0].axline((0, line.intercept), slope=line.slope, color=plots.GREY, linewidth=0.8)
    axes[0].set(ylabel="SC (%)", ylim=(0, None))
    return figure


def implied_and_counted(runs: pd.DataFrame) -> tuple[float, float]:
    """The percent of features that H mean leaves out: as the entropies imply it, and as it was counted."""
    left_out, dead = (unpacked(runs[f"course.{name}"])[:, -1] for name in ("faint", "dead"))
    implied = faint.with_faint_share(runs[faint.COLUMNS]).faint
    return implied.mean(), (100 * left_out / (runs.dimensions - dead)).mean()


def lead_without_faint(models: pd.DataFrame) -> pd.Series:
    """BayesNCL's lead in SC: `whole`, and the `rest` once the implied single-image features are taken out."""
    share = faint.with_faint_share(models[faint.COLUMNS]).faint
    both = pd.DataFrame({"whole": models[SC], "rest": (models[SC] - share) / (1 - share / 100)})
    means = both.groupby(models.arm).mean()
    return means.loc["BayesNCL"] - means.loc["NCL"]
