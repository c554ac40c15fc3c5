"""The table of the page for a talk."""

from bayesncl_book import verdicts
from bayesncl_book.settings import PAPERS_NETWORK, SC


def test_a_row_has_the_papers_scores_and_ours_with_ncl_first():
    table = verdicts.table().data.replace("&nbsp;", " ", regex=True)
    ncl, gated = PAPERS_NETWORK.means()[SC]
    assert table["our run"][0] == f"NCL {ncl:.1f}%<br>BayesNCL {gated:.1f}%"
    assert table["the paper"].tolist() == [
        "NCL 9.9%<br>BayesNCL 22.0%",
        "NCL 14.5%<br>BayesNCL 16.2%",
        "NCL 0.73",
        "NCL 0.73<br>BayesNCL 0.34",
        "–",
        "NCL 60.7%<br>BayesNCL 60.7%",
    ]
