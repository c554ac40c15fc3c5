"""The recorded models of the study `prior`. Each was trained from the start at its own prior."""

import numpy as np

from bayesncl_book.notebook import explorer
from bayesncl_book.studies.measures import unpacked
from bayesncl_book.tables import rows_of
from bayesncl_lite.explorers.base import Explorer, Slider

SCORES = ["gates_open", "passed", "retrieval_p5"]
SCORES += ["consistency", "consistency_shuffled", "consistency_held_out"]


def trained_priors_explorer(scale: str = "heads") -> Explorer:
    """Scores are means over seeds. The bars show the first seed's dimensions."""
    rows = rows_of("prior", scale=scale).query("method == 'bayesncl'")
    priors, states = [], []
    for prior, group in rows.groupby("prior"):
        before, after = (
            100 * unpacked(group[column])[0] / group.test_images.iloc[0]
            for column in ("dim_support_ungated", "dim_support")
        )
        order = np.argsort(-before, kind="stable")
        priors.append(prior)
        states.append({"before": before[order], "after": after[order], **group[SCORES].mean()})
    slider = Slider("prior", "Prior p", priors, 0.8, paper=0.8)
    return explorer("trained-priors", [slider], {"states": states})
