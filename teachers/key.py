"""Do the lab's homework: `python teachers/key.py` writes runs.csv and the tables of README.md."""

from pathlib import Path
from typing import Any

import pandas as pd

import bayesncl_lite as bl
from bayesncl_book.playground import CONFIG
from bayesncl_lite.scoring.paired import above, effects, interval

RUNS, PAGE = Path(__file__).with_name("runs.csv"), Path(__file__).with_name("README.md")
TABLES = "<!-- key.py writes the rest -->\n"
BASELINES: dict[str, dict[str, Any]] = {"NCL": {"method": "ncl"}, "BayesNCL": {}}
LATE = {"gate_start": 0.8, "prior": 0.4, "kl_weight": 1e-3}
# With the holdout an epoch has 62 steps.
EXPLORED = BASELINES | {
    "closes late": LATE,
    "closes late and far": {"gate_start": 0.95, "prior": 0.2, "kl_weight": 1e-3},
    "random gate": {"gate_lr_ratio": 0.0},
    **{f"gate for {epochs} epochs": {"gate_steps": 62 * epochs} for epochs in (2, 5, 10, 15)},
}
CONFIRMED = BASELINES | {"starts open": {"gate_start": 0.8}, "closes late": LATE}
SCORES = {
    "consistency": "SC",
    "consistency_shuffled": "SC shuffled",
    "near_silent": "on 1-9",
    "usable": "working",
    "purity": "purity",
}
EPOCHS = (5, 10, 15, 20)
OPEN = {f"open_in_epoch_{epoch}": f"% open in epoch {epoch}" for epoch in EPOCHS}


def trained(arms: dict[str, dict[str, Any]], seeds: range, holdout: int) -> pd.DataFrame:
    rows = []
    for seed in seeds:
        for arm, settings in arms.items():
            run = bl.train(CONFIG, seed=seed, holdout=holdout, progress=False, **settings)
            scores, shares = bl.evaluate(run), run.history.gates_open
            row = {"holdout": holdout, "arm": arm, "seed": seed} | {name: scores[name] for name in SCORES}
            rows.append(row | {f"open_in_epoch_{epoch}": 100 * shares.iloc[epoch - 1] for epoch in EPOCHS})
    return pd.DataFrame(rows)


def difference(runs: pd.DataFrame, arm: str, baseline: str, score: str) -> tuple[float, float, float]:
    """The mean over paired seeds, and the ends of its 95% interval."""
    return interval(effects(runs, above(arm, baseline, score)))


def markdown(table: pd.DataFrame) -> str:
    rows = [["", *table], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def means(runs: pd.DataFrame) -> str:
    headings = SCORES | OPEN
    table = runs.groupby("arm", sort=False)[list(headings)].mean().rename(columns=headings)
    return markdown(table.map("{:.1f}".format))


def tables(runs: pd.DataFrame) -> str:
    explored, confirmed = runs.query("holdout > 0"), runs.query("holdout == 0")
    pairs = [(arm, "NCL") for arm in CONFIRMED if arm != "NCL"]
    pairs += [("closes late", "starts open"), ("closes late", "BayesNCL")]
    differences = {
        f"{arm} minus {baseline}": {
            heading: "{:+.1f} [{:+.1f}, {:+.1f}]".format(*difference(confirmed, arm, baseline, score))
            for score, heading in SCORES.items()
        }
        for arm, baseline in pairs
    }
    parts = [
        f"\nOn the test images, as means over {confirmed.seed.nunique()} seeds:\n",
        means(confirmed),
        "Seed by seed, with 95% intervals:\n",
        markdown(pd.DataFrame(differences).T),
        "Everything that was tried first, at one seed, on 1,000 held-out images:\n",
        means(explored),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    runs = pd.concat([trained(EXPLORED, range(100, 101), 1_000), trained(CONFIRMED, range(5), 0)])
    runs.to_csv(RUNS, index=False, float_format="%.5g", lineterminator="\n")
    text = PAGE.read_text("utf-8").partition(TABLES)[0]
    PAGE.write_text(text + TABLES + tables(pd.read_csv(RUNS)), "utf-8")
