import numpy as np

from bayesncl_lite.scoring.paired import interval


def check(v):
    row = v.row
    assert v.paper_sc["BayesNCL"] > 2 * v.paper_sc["NCL"] and row["C"].seeds == "5"
    assert 0.4 < row["C"].gain.mean / row["A"].gain.mean < 0.6  # "about half"
    assert all(row[letter].shuffled.mean > row[letter].gain.mean / 2 > 2 for letter in "CDEFGKM")
    assert all(row[letter].gain.low > 0 for letter in "CDEFK")
    assert all(row[letter].gain.low < 0 < row[letter].gain.high for letter in "HIJL")
    assert row["I"].gain.high < row["A"].gain.mean / 4  # "far below the paper's", in the next chapter
    assert row["N"].seeds == "1" and 0 < row["N"].gain.mean < row["A"].gain.mean / 4
    for narrow, papers, shallow in zip(*(row[letter].live for letter in "NAI"), strict=True):
        assert narrow.mean > papers.mean + 0.05 and shallow.mean < papers.mean - 0.2
    assert row["J"].shuffled.mean < row["J"].gain.mean / 2

    ncl, gated = v.resnet["NCL"], v.resnet["BayesNCL"]
    assert v.resnet["NCL"]["consistency"] / 2 < row["M"].gain.mean  # as the protocol says
    assert row["M"].seeds == row["G"].seeds == "1" and 0.4 < row["M"].gain.mean / row["A"].gain.mean < 0.6
    assert np.isnan(row["M"].opened.mean)  # the README and the next chapter say that it has not been run
    assert all(
        abs(ours.mean - theirs.mean) < 0.05 for ours, theirs in zip(row["M"].live, row["A"].live, strict=True)
    )
    assert row["M"].shuffled.mean > row["M"].gain.mean  # "all of it"
    assert abs(gated["detection"] - ncl["detection"]) < 0.5 and gated["near_silent"] > 20 > ncl["near_silent"]
    assert gated["retrieval_p5"] > ncl["retrieval_p5"] and gated["purity"] > ncl["purity"]
    implied, counted, on_line, measured = v.implied
    assert abs(implied - counted) < 5 and abs(on_line - measured) < 2

    for rival in ("Top-k", "Gumbel"):
        leads = np.subtract(v.hundred["BayesNCL"], v.hundred[rival])
        _, low, high = interval(leads[:3])
        assert low < 0 < high and np.isnan(leads[3:]).all()
    assert interval(v.over_top_k)[1] > 0  # with stored statistics
    ten = {name: means["BayesNCL"] - means["NCL"] for name, means in v.ten.items()}
    assert 56.50 - 53.82 < ten["consistency"] < ten["consistency_shuffled"]  # the first is the paper's
    assert ten["consistency"] < v.ten["consistency"]["NCL"] / 4

    ncl, gated = v.ends["NCL"], v.ends["BayesNCL"]
    sc, rare = v.course["consistency"], v.course["near_silent"]
    peak = sc.index(max(sc))
    assert peak < 5 and rare[peak] > 2 * rare[-1] and v.course["dead"][-1] > v.course["dead"][peak]
    assert v.together > 0.9 and gated["near_silent"] > 10 > ncl["near_silent"]
    assert gated["consistency_gate_off"] > 0.2 * ncl["consistency"] + 0.8 * gated["consistency"]

    cifar = v.lines["cifar100"]
    assert cifar["correlation"] > 0.9 and abs(cifar["slope"] - 0.9) < 0.05
    assert cifar["intercept"] < v.paper_sc["NCL"] and v.lines["cifar10"]["slope"] < 0.5
    assert v.lines["imagenet100"]["correlation"] < 0.6
