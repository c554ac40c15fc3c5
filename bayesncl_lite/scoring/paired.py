"""Differences between arms, seed by seed, with their intervals."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

Term = tuple[float, str, str]  # weight, arm, column


def above(first: str, second: str, column: str = "consistency") -> tuple[Term, ...]:
    """The terms of one arm's score minus another's."""
    return (1, first, column), (-1, second, column)


def effects(rows: pd.DataFrame, terms: tuple[Term, ...]) -> pd.Series:
    """The weighted sum for each seed that has every arm. An undefined score stays NaN: no run is dropped."""
    if any(column not in rows for _, _, column in terms):
        return pd.Series(dtype=float)
    # The column first: a study has hundreds, and selecting rows copies each of them.
    parts = [
        weight * rows[column].set_axis(rows.seed)[rows.arm.to_numpy() == arm] for weight, arm, column in terms
    ]
    return pd.concat(parts, axis=1, join="inner").sum(axis=1, skipna=False)


def interval(values: Iterable[float]) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% Student interval. What too few values cannot give is NaN."""
    from scipy import stats  # slow to import

    sample = np.fromiter(values, float)
    mean = float(sample.mean()) if len(sample) else math.nan
    if len(sample) < 2:
        return mean, math.nan, math.nan
    half = float(stats.t.ppf(0.975, len(sample) - 1) * stats.sem(sample))
    return mean, mean - half, mean + half


def mean_and_spread(values: pd.Series, places: int) -> str:
    """The mean ± the standard deviation over seeds."""
    if values.isna().all():
        return "–"
    return f"{values.mean():z.{places}f}" + (f"\n±{values.std():.{places}f}" if values.count() > 1 else "")
