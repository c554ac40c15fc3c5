"""Records as tables."""

import html
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesncl_book import Finding
from bayesncl_book.studies import provenance, records
from bayesncl_book.studies.catalogue import NAMES, claims_of
from bayesncl_book.studies.claims import (
    DIRECTION_ONLY,
    INCONCLUSIVE,
    MIN_SEEDS,
    NOT_REPRODUCED,
    REPRODUCED,
    Claim,
    Verdict,
    assess,
    describe_scale,
)
from bayesncl_book.studies.grids import STUDIES, declared
from bayesncl_book.studies.kinds import running as kinds
from bayesncl_book.studies.measures import unpacked
from bayesncl_lite.scoring.paired import above, effects, interval, mean_and_spread
from bayesncl_lite.scoring.table import SCORES
from bayesncl_lite.system import UserError

ANSWERS = {REPRODUCED: "yes", NOT_REPRODUCED: "no"}
# With too few seeds for a verdict, a table says on which side of the claim the mean lies.
SAME_DIRECTION, OPPOSITE_DIRECTION = "same direction", "opposite direction"
_TINTS = {
    REPRODUCED: "#009E7340",
    "yes": "#009E7340",
    NOT_REPRODUCED: "#D55E0040",
    "no": "#D55E0040",
    INCONCLUSIVE: "#E69F0030",
    DIRECTION_ONLY: "#56B4E940",
    SAME_DIRECTION: "#009E731A",
    OPPOSITE_DIRECTION: "#D55E001A",
}
_GREY = "#7F7F7F30"
LEFT: Any = [{"selector": "td, th, caption", "props": "text-align: left"}]  # for JupyterLab


def rows_of(study: str, dataset: str = "", scale: str | None = None) -> pd.DataFrame:
    """A study's rows on one data set (by default its first), with the arms in their declared order."""
    rows = records.read(study, scale).copy()  # in one block, or pandas warns when a column is added
    if "passed" not in rows and "dim_support_ungated" in rows:  # older rows hold what it is made of
        rows = rows.assign(passed=_total(rows.dim_support) / _total(rows.dim_support_ungated))
    if study in STUDIES:
        datasets, arms = STUDIES[study].datasets, list(declared(study, scale).arms)
    elif len(rows):  # a reader's rows of a study that the book no longer declares
        datasets, arms = tuple(rows.dataset), list(rows.arm.unique())
    else:
        raise UserError(f"there is no study {study!r}, and no rows of one in {records.results_folder()}")
    rows = rows[rows.dataset == (dataset or datasets[0])]
    order = {arm: place for place, arm in enumerate(arms)}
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
    return styled_table(pd.DataFrame.from_dict(table, orient="index")).set_caption(_caption(rows))


def verdicts(found: Iterable[Verdict | Claim], questions: bool = False) -> Any:
    """Claims with their verdicts. Our own `questions` get yes or no."""
    judged = [verdict for item in found for verdict in (assess(item) if isinstance(item, Claim) else [item])]
    table = pd.DataFrame(
        {
            "source": v.source,
            "claim": html.escape(v.statement) + _formula_and_command(v),
            "paper's effect": _figure(v.paper, 2, "+").replace("-", "−"),
            "ours [95% interval]": _effect(v).replace(", ", ",\u00a0").replace("-", "−"),
            "scale": v.scale and f"{v.scale}, {seeds_text(v.seeds)}",
            "verdict": ANSWERS.get(v.refined, v.refined) if questions else verdict_text(v),
            "see": _links(v),
        }
        for v in judged
    )
    caption = ""
    if len(scales := set(table.scale) - {""}) <= 1:
        caption, table = "".join(f"Scale: {scale}." for scale in scales), table.drop(columns="scale")
    if questions:
        table = table.drop(columns=["source", "paper's effect"])
    if not table.see.any():
        table = table.drop(columns="see")
    styled = with_tinted_verdicts(table).format(str, subset=table.columns.intersection(["claim", "see"]))
    return styled.set_caption(caption)


def recorded_verdicts(claims: Sequence[Claim], questions: bool = False) -> Any:
    """`verdicts` of the claims that have rows, or a line that says that none has."""
    from IPython.display import Markdown  # the command `study` imports this module, and needs no IPython

    judged = [verdict for claim in claims for verdict in assess(claim) if verdict.seeds]
    if not judged:
        return Markdown(f"*Not run: none of these {len(claims)} has the runs that it needs.*")
    return verdicts(judged, questions)


def verdict_text(verdict: Verdict) -> str:
    """The cell of a table. Where the first line is not the rule's own verdict, a second line gives that."""
    if verdict.refined != verdict.verdict:
        return f"{verdict.refined}\n(first rule: {verdict.verdict})"
    if 0 < verdict.seeds < MIN_SEEDS and math.isfinite(verdict.ours):
        direction = SAME_DIRECTION if verdict.ours > verdict.floor else OPPOSITE_DIRECTION
        return f"{direction}\n({verdict.verdict})"
    return verdict.verdict


def _formula_and_command(verdict: Verdict) -> str:
    if not verdict.terms:
        return ""
    text = provenance.formula_of(verdict)
    if verdict.floor:
        text += f". Margin: {verdict.floor:g}"
    comments = [provenance.rows_of(verdict), provenance.duration_of(verdict)] if verdict.seeds else []
    lines = [f"# {html.escape(comment)}" for comment in comments if comment]
    # A browser would otherwise break a line at the hyphens of a flag.
    words = map(html.escape, provenance.command_of(verdict).split())
    lines.append(" ".join(f'<span style="white-space: nowrap">{word}</span>' for word in words))
    code = f'<pre style="white-space: pre-wrap; overflow-wrap: anywhere">{"<br>".join(lines)}</pre>'
    folded = f"<details><summary><small>command</small></summary>{code}</details>"
    return f"<br><small>{html.escape(text)}.</small>{folded}"


def _links(verdict: Verdict) -> str:
    if not (verdict.study and verdict.seeds):
        return ""
    figure = provenance.figure_of(verdict)
    rows = f'<a href="../data/results/{verdict.study}.csv">rows</a>'
    return f'<a href="{figure}">figure</a>,\n{rows}' if figure else rows


def seeds_text(count: int) -> str:
    return "1 seed" if count == 1 else f"{count} seeds"


def _seed_range(counts: pd.Series) -> str:
    most = seeds_text(counts.max())
    return f"{counts.min()} to {most}" if counts.min() < counts.max() else most


def studies_run() -> pd.DataFrame:
    """As Markdown, each study's question and the seeds that its arms have in the book's rows."""
    table = []
    for name, study in STUDIES.items():
        rows = records.read_file(records.SHIPPED / f"{name}.csv")
        counts = rows.groupby(["scale", "dataset", "arm"]).seed.nunique()
        runs = [f"{_seed_range(each)} at `{scale}`" for scale, each in counts.groupby("scale")]
        table.append(
            {"study": f"`{name}`", "question": study.question, "recorded": "; ".join(runs) or "not run"}
        )
    seeds = records.read_file(records.SHIPPED / f"{kinds.NAME}.csv").seed.nunique()
    table.append({"study": f"`{kinds.NAME}`", "question": kinds.QUESTION, "recorded": seeds_text(seeds)})
    return pd.DataFrame(table, columns=["study", "recorded", "question"])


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
    return with_tinted_verdicts(table).format(str, subset="source")


def at_shared_seeds(rows: pd.DataFrame, *arms: str) -> pd.DataFrame:
    """The rows of these arms, at the seeds that have all of them."""
    rows = rows[rows.arm.isin(arms)]
    return rows[rows.groupby("seed").arm.transform("size") == len(arms)]


def scored(rows: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """The rows with the scores that start with `prefix` in place of the plain ones."""
    return rows.assign(**{c.removeprefix(prefix): rows[c] for c in rows if c.startswith(prefix)})


def gain(rows: pd.DataFrame, arm: str, over: str, column: str, unit: str = " points") -> str:
    """One arm's score minus another's, seed by seed, as words for a sentence."""
    return in_words(effects(rows, above(arm, over, column)), unit)


def listed(values: Iterable[float], form: str = ".1f") -> str:
    """A number for each seed, as in "1.0, 2.5 and 3.0"."""
    *others, last = (format(value, form).replace("-", "−") for value in values)
    return f"{', '.join(others)} and {last}" if others else last


def in_words(differences: Iterable[float], unit: str = " points") -> str:
    """The mean of one difference for each seed, with its interval."""
    mean, low, high = interval(differences)
    places = 1 if unit else 2  # a correlation has no unit
    spread = f"95% interval {low:+.{places}f} to {high:+.{places}f}" if math.isfinite(low) else "one seed"
    return f"{mean:+z.{places}f}{unit} ({spread})".replace("-", "−")


def _caption(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "Not run."
    name = NAMES.get(rows.dataset.iloc[0], rows.dataset.iloc[0])
    notes = [
        f"{name}, {describe_scale(group)}, {_seed_range(group.groupby('arm').size())}"
        for _, group in rows.groupby("scale")
    ]
    caption = "; ".join(notes) + "."
    return f"{caption} Mean ± standard deviation." if rows.seed.nunique() > 1 else caption


def with_tinted_verdicts(table: pd.DataFrame) -> Any:
    def tint(verdict: str) -> str:
        return f"font-weight: 600; background-color: {_TINTS.get(verdict.splitlines()[0], _GREY)}"

    styled = styled_table(table).set_table_attributes('class="dataframe records verdicts"')
    styled.set_table_styles(LEFT)
    return styled.hide(axis="index").map(tint, subset="verdict")


def styled_table(table: pd.DataFrame) -> Any:
    return table.style.format(escape="html").set_table_attributes('class="dataframe records"')


def _figure(value: float, places: int, sign: str = "") -> str:
    return f"{value:{sign}z.{places}f}" if math.isfinite(value) else "–"


def beside_the_records(path: Path, rows: pd.DataFrame) -> str:
    """As plain text: each effect in `rows`, which a study's file holds at one scale, beside the recorded one.

    In a checkout a reader's rows join the book's in one file, so that file is named, and is never compared
    with itself.
    """
    shipped, scale = records.SHIPPED / path.name, rows.scale.iloc[0]
    recorded = records.read_file(shipped).drop_duplicates(records.KEY[:-1], keep="last")
    recorded = recorded[recorded.scale == scale.split()[0]]
    if path.resolve() == shipped.resolve():
        recorded = recorded[recorded.scale != scale]
    lines = []
    for claim in claims_of(path.stem):
        (here,), (there,) = assess(claim, lambda _: rows), assess(claim, lambda _: recorded)
        if here.seeds:
            lines += [claim.statement, f"    here {_effect(here)}, {seeds_text(here.seeds)}: {here.refined}"]
        if here.seeds and there.seeds:
            lines.append(f"    recorded {_effect(there)}, {seeds_text(there.seeds)}")
    heading = "Effects, with their 95% intervals"
    if len(recorded):
        heading += f", beside those recorded in {shipped}"
    return "\n".join([f"{heading}:", *lines]) if lines else ""


def _effect(verdict: Verdict) -> str:
    if not math.isfinite(verdict.low):
        return _figure(verdict.ours, 2, "+")
    return f"{verdict.ours:+z.2f} [{verdict.low:+.2f}, {verdict.high:+.2f}]"
