def check(v):
    failed = {name.split(":")[0] for name, holds in v.theorems.items() if not holds}
    assert failed == {"Proposition 4.2", "Eq. 8, as trained", "Theorem 4.5", "Theorem 4.7", "Theorem 4.9"}
    for data in ("CIFAR-10", "CIFAR-100"):
        assert v.short[f"{data}: NCL has higher SC than CL"] == "reproduced"
        for claim in ("BayesNCL has higher SC than Top-k", "straight-through has higher SC than Gumbel"):
            assert v.short[f"{data}: {claim}"] == "not reproduced"
        for claim in ("the gate costs no probe accuracy", "BayesNCL retrieves better than NCL"):
            assert v.short[f"{data}: {claim}"] == "inconclusive"
    assert v.short["CIFAR-100: BayesNCL has higher SC than NCL"] == "direction only"
    assert v.short["CIFAR-100: BayesNCL's SC is over twice NCL's"] == "not reproduced"

    long_runs = {claim: verdict for claim, (preset, verdict) in v.shown.items() if preset == "heads"}
    for claim in (
        "CIFAR-100: BayesNCL has higher SC than Top-k",
        "CIFAR-100: BayesNCL's SC is over twice NCL's",
        "CIFAR-100: straight-through has higher SC than Gumbel",
        "NCL's SC grows from batch 256 to 1024",
    ):
        assert long_runs[claim] == "inconclusive"
    assert long_runs["the gate suppresses common features: they pass it less often"] == "uninformative"
    for claim in (
        "BayesNCL at batch 256 has higher SC than NCL at 1024",
        "a hard gate has higher SC than a soft one",
        "weight 3e-5 has higher SC than 3e-3",
    ):
        assert long_runs[claim] == "reproduced"
    assert {verdict for claim, verdict in long_runs.items() if "the gate weakens" in claim} == {
        "not reproduced"
    }
    short = [claim for claim, (_, verdict) in v.shown.items() if verdict == "not tested at this length"]
    assert len(short) == 3 and all("stop-gradient" in claim or "probes" in claim for claim in short)
    not_run = [claim for claim, (_, verdict) in v.shown.items() if verdict == "not run"]
    assert len(not_run) == 4 and all("probes" in claim or "3e-2" in claim for claim in not_run)

    # With stored statistics, as they were registered. The protocol reports these outcomes.
    yes, asked = "reproduced", v.questions
    assert [asked["gain"][0], asked["start"][2]] == [yes, "inconclusive"]
    assert [asked["mechanism"][0], asked["tiny_imagenet"][2], asked["mechanism"][4]] == [yes] * 3
    assert asked["lasting"] == ["inconclusive", "inconclusive", yes, "inconclusive"]
    assert v.asked == [yes, "inconclusive", yes, yes, "inconclusive", "inconclusive", yes]
    assert asked["gain"][3] == "not reproduced"  # batch statistics give the smaller gain
