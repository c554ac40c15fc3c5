"""What two pictures share: each feature's part in their similarity."""

import pandas as pd
from torch import Tensor

from ..metrics import ACTIVE
from .explained import Explained


class Similarity(Explained):
    """What two pictures share."""

    template = "similarity.html"

    @property
    def similarity(self) -> float:
        """The cosine of their features g."""
        return (self.encoding.g[0] @ self.encoding.g[1]).item()

    def table(self) -> pd.DataFrame:
        """A row for each feature that fires on both: `dimension`, its values `a` and `b`, and their product.

        That product is its `part` in the similarity, and the largest comes first.
        """
        a, b = self.encoding.g
        shared, parts = shared_features(a, b)
        columns = {"dimension": shared, "a": a[shared], "b": b[shared], "part": parts}
        return pd.DataFrame({name: values.numpy() for name, values in columns.items()})

    @property
    def sentence(self) -> str:
        table = self.table()
        words = [f"Their similarity is {self.similarity:.2f}."]
        if table.empty:
            words.append("No feature fires on both.")
        else:
            words.append(
                f"The largest part of it, {table.part[0]:.2f}, comes from feature {table.dimension[0]}."
            )
        if self.has_gate:
            words.append(
                f"With every gate open the similarity is {self.encoding.z[0] @ self.encoding.z[1]:.2f}."
            )
        return " ".join(words)

    def leading(self) -> pd.DataFrame:
        table = self.table()
        return table[self._worth_showing(table, table.part.abs())]


def shared_features(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The features that fire in both of two rows [K], and the part of each in `a @ b`, the largest first."""
    parts, features = (a * b).sort(descending=True, stable=True)
    in_both = ((a.abs() > ACTIVE) & (b.abs() > ACTIVE))[features]
    return features[in_both], parts[in_both]
