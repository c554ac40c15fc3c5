"""Records as tables."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from bayesncl_book import Finding
from bayesncl_book.studies import records, trail
from bayesncl_book.studies.baselines import RIVALS
from bayesncl_book.studies.catalogue import NAMES, claims_of
from bayesncl_book.studies.claims import (
    DIRECTION_ONLY,
    INCONCLUSIVE,
    NOT_REPRODUCED,
    REPRODUCED,
    Claim,
    Verdict,
    assess,
    describe_scale,
)
from bayesncl_book.studies.grids import STUDIES, declared
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.scoring.paired import above, effects, interval, mean_and_spread
from bayesncl_lite.scoring.table import ENTROPY_KINDS, SCORES

CONSISTENCY = [
    *(f"consistency{kind}" for kind in ("", "_shuffled", "_excess", "_supported", "_held_out")),
    *("near_silent", "consistency_gate_off"),
]
ENTROPIES = [*(f"entropy_{kind}" for kind in ENTROPY_KINDS), "active_ratio", "density", "gates_open"]
ACCURACY = ["knn_top1", "linear_top1", "linear_top5"]
ANSWERS = {REPRODUCED: "yes", NOT_REPRODUCED: "no"}
_TINTS = {
    REPRODUCED: "#009E7340",
    "yes": "#009E7340",
    NOT_REPRODUCED: "#D55E0040",
    "no": "#D55E0040",
    INCONCLUSIVE: "#E69F0030",
    DIRECTION_ONLY: "#56B4E940",
}
_GREY = "#7F7F7F30"


def rows_of(study: str, dataset: str = "", scale: str | None = None) -> pd.DataFrame:
    """A study's rows on one data set (by default its first), with the arms in their declared order."""
    grid = declared(study, scale)
    rows = records.read(study, scale).copy()  # in one block, or pandas warns when a column is added
    if "passed" not in rows and "dim_support_ungated" in rows:  # older rows hold what it is made of
        rows = rows.assign(passed=_total(rows.dim_support) / _total(rows.dim_support_ungated))
    rows = rows[rows.dataset == (dataset or STUDIES[study].datasets[0])]
    order = {arm: place for place, arm in enumerate(grid.arms)}
    return rows.sort_values("seed").sort_values("arm", key=lambda arms: arms.map(order), kind="stable")


def _total(cells: pd.Series) -> pd.Series:
    return cells.map(lambda cell: unpacked([cell]).sum(), na_action="ignore")


def scores(
    study: str, columns: Sequence[str], dataset: str = "", paper: Sequence[str] = (), scale: str | None = None
) -> Any:
    """A row for each arm at each scale: the paper's figures for the columns in `paper`, then ours."""
    rows = rows_of(study, dataset, scale)
    several = rows.scale.nunique() > 1
    table = {
        f"{arm} ({scale})" if several else arm: {
            **{
                f"paper's {SCORES[c].heading}": _figure(
                    records.paper_value(study, group.dataset.iloc[0], arm, c), 2
                )
                for c in paper
            },
            **{SCORES[c].heading: mean_and_spread(group[c], SCORES[c].places) for c in columns},
        }
        for (scale, arm), group in rows.groupby(["scale", "arm"], sort=False)
    }
    return _styled(pd.DataFrame.from_dict(table, orient="index")).set_caption(_caption(rows))


def verdicts(found: Iterable[Verdict | Claim], questions: bool = False, scale: str = "") -> Any:
    """Claims with their verdicts, at one scale or at all. Our own `questions` get yes or no."""
    judged = [verdict for item in found for verdict in (assess(item) if isinstance(item, Claim) else [item])]
    judged = [verdict for verdict in judged if verdict.scale.startswith(scale)]
    table = pd.DataFrame(
        {
            "source": v.source,
            "claim": html.escape(v.statement) + _small_print(v),
            "paper's effect": _figure(v.paper, 2, "+"),
            "ours [95% interval]": _figure(v.ours, 2, "+")
            + (f" [{v.low:+.2f},\u00a0{v.high:+.2f}]" if math.isfinite(v.low) else "")
            + (f"\n{v.share:z.0%} of the paper's" if math.isfinite(v.share) else ""),
            "scale": v.scale and f"{v.scale}, {_seeds(v.seeds)}",
            "verdict": ANSWERS.get(v.refined, v.refined) if questions else _both_verdicts(v),
            "see": _links(v),
        }
        for v in judged
    )
    caption = ""
    if table.scale.nunique() == 1:
        caption, table = table.scale[0] and f"Scale: {table.scale[0]}.", table.drop(columns="scale")
    table = table.drop(columns=["source", "paper's effect"] * questions + ["see"] * (not table.see.any()))
    styled = _with_tinted_verdicts(table).format(str, subset=table.columns.intersection(["claim", "see"]))
    return styled.set_caption(caption)


def _both_verdicts(verdict: Verdict) -> str:
    return verdict.refined + f"\n(first rule: {verdict.verdict})" * (verdict.refined != verdict.verdict)


def _small_print(verdict: Verdict) -> str:
    if not verdict.terms:
        return ""
    names = " and ".join(dict.fromkeys(trail.score_name(column) for *_, column in verdict.terms))
    return (
        f"<br><small>Score: {html.escape(names)}. Margin: {verdict.floor:g}.</small><details><summary>"
        f"<small>command</small></summary><code>{html.escape(trail.command_of(verdict))}</code></details>"
    )


def _links(verdict: Verdict) -> str:
    if not (verdict.study and verdict.seeds):
        return ""
    figure = trail.figure_of(verdict)
    rows = f'<a href="../data/results/{verdict.study}.csv">rows</a>'
    return f'<a href="{figure}">figure</a>,\n{rows}' if figure else rows


def _seeds(count: int) -> str:
    return "1 seed" if count == 1 else f"{count} seeds"


def _seed_range(counts: pd.Series) -> str:
    return f"{counts.min()} to " * int(counts.min() < counts.max()) + _seeds(counts.max())


def verdict_of(finding: Finding) -> str:
    return REPRODUCED if finding.holds else NOT_REPRODUCED


def findings(found: Iterable[Finding]) -> Any:
    """Statements that were tested on a case, each linked to its chapter."""
    table = pd.DataFrame(
        {
            "source": f'<a href="{f.chapter}.ipynb">{html.escape(f.source)}</a>',
            "statement": f.statement,
            "what we found": f"{f.evidence} Tested on {f.scale}.",
            "verdict": verdict_of(f),
        }
        for f in found
    )
    return _with_tinted_verdicts(table).format(str, subset="source")


def rivals(columns: Sequence[str]) -> Any:
    """BayesNCL beside the other sparse codes of the study `dinov2`."""
    rows = rows_of("dinov2", scale="heads").query("arm == 'BayesNCL'")
    return _by_prefix({name: (rows, f"{key}.") for key, name in RIVALS.items()}, columns, rows)


def thinned(study: str, dataset: str = "") -> Any:
    """Each arm of a study that thins them all to one density."""
    rows = rows_of(study, dataset)
    sources = {str(arm): (group, "matched.") for arm, group in rows.groupby("arm", sort=False)}
    return _by_prefix(sources, (*CONSISTENCY[:2], "consistency_held_out", "retrieval_p5", "density"), rows)


def _by_prefix(
    sources: dict[str, tuple[pd.DataFrame, str]], columns: Sequence[str], rows: pd.DataFrame
) -> Any:
    table = {
        name: {SCORES[c].heading: mean_and_spread(group[prefix + c], SCORES[c].places) for c in columns}
        for name, (group, prefix) in sources.items()
    }
    return _styled(pd.DataFrame.from_dict(table, orient="index")).set_caption(_caption(rows))


def scored(rows: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """The rows with the scores that start with `prefix` in place of the plain ones."""
    return rows.assign(**{c.removeprefix(prefix): rows[c] for c in rows if c.startswith(prefix)})


def gain(rows: pd.DataFrame, arm: str, over: str, column: str, unit: str = " points") -> str:
    """One arm's score minus another's, seed by seed, as words for a sentence."""
    return in_words(effects(rows, above(arm, over, column)), unit)


def in_words(differences: Iterable[float], unit: str = " points") -> str:
    """The mean of one difference for each seed, with its interval."""
    mean, low, high = interval(differences)
    places = 1 if unit else 2  # a correlation has no unit
    spread = f"95% interval {low:+.{places}f} to {high:+.{places}f}" if math.isfinite(low) else "one seed"
    return f"{mean:+z.{places}f}{unit} ({spread})".replace("-", "−")


def _caption(rows: pd.DataFrame) -> str:
    notes = [
        f"{NAMES.get(name := group.dataset.iloc[0], name)}, {describe_scale(group)}, "
        f"{_seed_range(group.groupby('arm').size())}"
        for _, group in rows.groupby("scale")
    ]
    spread = " Mean ± standard deviation." * (rows.seed.nunique() > 1)
    return f"{'; '.join(notes)}.{spread}" if notes else "Not run."


def _with_tinted_verdicts(table: pd.DataFrame) -> Any:
    def tint(verdict: str) -> str:
        return f"font-weight: 600; background-color: {_TINTS.get(verdict.splitlines()[0], _GREY)}"

    styled = _styled(table).set_table_attributes('class="dataframe records verdicts"')
    styled.set_table_styles([{"selector": "td, th", "props": "text-align: left"}])  # for JupyterLab
    return styled.hide(axis="index").map(tint, subset="verdict")


def _styled(table: pd.DataFrame) -> Any:
    return table.style.format(escape="html").set_table_attributes('class="dataframe records"')


def _figure(value: float, places: int, sign: str = "") -> str:
    return f"{value:{sign}z.{places}f}" if math.isfinite(value) else "–"


def beside_the_books(study: str, rows: pd.DataFrame) -> str:
    """As plain text: each effect in `rows` of a study, beside the book's at the same preset."""

    def effect(verdict: Verdict | None) -> str:
        if verdict is None or not verdict.seeds:
            return "not run"
        spread = f" [{verdict.low:+.2f}, {verdict.high:+.2f}]" * math.isfinite(verdict.low)
        return f"{verdict.ours:+.2f}{spread}, {_seeds(verdict.seeds)}"

    book, lines = records.read_file(records.SHIPPED / f"{study}.csv"), []
    for claim in claims_of(study):
        theirs = {verdict.preset: verdict for verdict in assess(claim, lambda _: book)}
        for verdict in assess(claim, lambda _: rows):
            if verdict.seeds:
                here, there = effect(verdict), effect(theirs.get(verdict.preset))
                lines.append(f"{claim.statement}\n    here {here}: {verdict.refined}\n    book {there}")
    return "\n".join(["Effects, with their 95% intervals:", *lines] if lines else [])
