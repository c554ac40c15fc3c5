"""The claims that get a verdict: the paper's, and the book's own questions."""

import dataclasses

from bayesncl_book.studies.claims import NO_LOSS, Claim, by_batch
from bayesncl_book.studies.grids import OPEN, PAIR, SKY_SHARES
from bayesncl_lite.scoring.paired import Term, above
from bayesncl_lite.scoring.table import SCORES

NAMES = {
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "imagenet100": "ImageNet-100",
    "tiny-imagenet": "Tiny ImageNet",
}
SC = "consistency"
PROBE = "linear_top1"
HELD_OUT = "consistency_held_out"


def _main(dataset: str) -> list[Claim]:
    study = "imagenet100" if dataset == "imagenet100" else "main"
    retrieval = {
        "cifar10": "retrieval_p1_d64",
        "cifar100": "retrieval_p5_d64",
        "imagenet100": "retrieval_p5_d256",
    }

    def claim(source: str, statement: str, terms: tuple[Term, ...], floor: float = 0) -> Claim:
        return Claim(source, f"{NAMES[dataset]}: {statement}", study, dataset, terms, floor)

    claims = [
        claim("Table 1", "NCL has higher SC than CL", above("NCL", "CL")),
        claim("Table 1", "BayesNCL has higher SC than NCL", above("BayesNCL", "NCL")),
        claim("Table 1", "BayesNCL has higher SC than Top-k", above("BayesNCL", "Top-k")),
        claim("Table 1", "straight-through has higher SC than Gumbel", above("BayesNCL", "Gumbel")),
        *[
            claim(
                "Table 1",
                f"BayesNCL has lower entropy ({kind}) than NCL",
                above("NCL", "BayesNCL", f"entropy_{kind}"),
            )
            for kind in ("sum", "freq")
        ],
        claim("Table 2", "the gate costs no probe accuracy", above("BayesNCL", "NCL", PROBE), NO_LOSS),
        claim(
            "Table 2",
            "BayesNCL probes no worse than CL (added later)",
            above("BayesNCL", "CL", PROBE),
            NO_LOSS,
        ),
        claim("Table 11", "BayesNCL retrieves better than NCL", above("BayesNCL", "NCL", retrieval[dataset])),
    ]
    if dataset == "cifar100":  # 64 is the quarter of the features that is recorded in both modes
        quarter = above("BayesNCL", "NCL", "retrieval_p5")
        claims[-1] = dataclasses.replace(claims[-1], terms=quarter, paper_terms=claims[-1].terms)
    if dataset != "cifar10":
        claims += [
            claim(
                "Table 1",
                "BayesNCL has lower entropy (mean) than NCL",
                above("NCL", "BayesNCL", "entropy_mean"),
            ),
            claim("Table 1", "BayesNCL's SC is over twice NCL's", ((1, "BayesNCL", SC), (-2, "NCL", SC))),
        ]
    if dataset == "imagenet100":
        claims += [
            claim(
                "Table 1",
                "BayesNCL has a higher active ratio than NCL",
                above("BayesNCL", "NCL", "active_ratio"),
            ),
            claim(
                "Table 5", "the gain in SC holds on ResNet-50", above("BayesNCL ResNet-50", "NCL ResNet-50")
            ),
        ]
    return claims


def _dynamics(gv: str, reading: str) -> list[Claim]:
    def claim(statement: str, *terms: tuple[float, str, str]) -> Claim:
        ours = tuple((weight, arm, f"{gv}.{pair}.mean") for weight, arm, pair in terms)
        return Claim("Table 3", f"{statement} ({reading})", "dynamics", "cifar100", ours, paper_terms=terms)

    return [
        claim("in NCL, frequent features have higher GV", (1, "NCL", "af_gv")),
        claim("in NCL, higher GV goes with lower SC", (-1, "NCL", "gv_sc")),
        claim("the gate weakens AF-GV", (1, "NCL", "af_gv"), (-1, "BayesNCL", "af_gv")),
        claim("the gate weakens GV-SC", (1, "BayesNCL", "gv_sc"), (-1, "NCL", "gv_sc")),
    ]


def _sweep(
    source: str, study: str, statement: str, terms: tuple[Term, ...], paper: tuple[Term, ...] | None = None
) -> Claim:
    return Claim(source, statement, study, "cifar100", terms, paper_terms=paper)


ABLATIONS = [
    _sweep("Table 4", "gate_design", "a hard gate has higher SC than a soft one", above("BayesNCL", "soft")),
    _sweep("Table 4", "gate_design", "the stop-gradient raises SC", above("BayesNCL", "no stop-gradient")),
    _sweep(
        "Table 4",
        "gate_design",
        "the stop-gradient raises probe accuracy (added later)",
        above("BayesNCL", "no stop-gradient", PROBE),
    ),
    _sweep("Table 4", "gate_design", "depth 1 has higher SC than depth 2", above("depth 1", "BayesNCL")),
    _sweep(
        "Table 4", "gate_design", "depth 2 probes better than depth 1", above("BayesNCL", "depth 1", PROBE)
    ),
    _sweep("Table 4", "gate_design", "depth 2 has higher SC than depth 3", above("BayesNCL", "depth 3")),
    _sweep("Table 15", "gate_design", "gate rate 0.25 has higher SC than 0.1", above("BayesNCL", "rate 0.1")),
    _sweep(
        "Table 15", "gate_design", "gate rate 0.25 probes better than 1", above("BayesNCL", "rate 1", PROBE)
    ),
    _sweep("Table 13", "prior", "prior 0.8 has higher SC than 0.2", above("0.8", "0.2")),
    _sweep("Table 13", "prior", "prior 0.8 has higher SC than 0.9", above("0.8", "0.9")),
    _sweep("Table 13", "prior", "prior 0.5 has higher SC than 0.4", above("0.5", "0.4")),
    _sweep("Table 13", "prior", "prior 0.8 probes better than 0.2", above("0.8", "0.2", PROBE)),
    _sweep(
        "Table 14",
        "kl_weight",
        "weight 3e-5 has higher SC than 3e-6",
        above("3e-05", "3e-06"),
        above("row 3", "row 1"),
    ),
    _sweep(
        "Table 14",
        "kl_weight",
        "weight 3e-5 has higher SC than 3e-2",
        above("3e-05", "0.03"),
        above("row 3", "row 9"),
    ),
    Claim(
        "Table 14",
        "weight 3e-5 has higher SC than 3e-3",
        "kl_weight",
        "cifar100",
        above("3e-05", "0.003"),
        paper_terms=above("row 3", "row 9"),
        scale="heads",
    ),
    _sweep("Table 12", "width", "NCL's SC grows from K = 64 to 1024", above("NCL 1024", "NCL 64")),
    *[
        _sweep(
            "Table 12",
            "width",
            f"BayesNCL has higher SC than NCL at K = {k}",
            above(f"BayesNCL {k}", f"NCL {k}"),
        )
        for k in (64, 256, 1024)
    ],
    _sweep("Table 16", "batch_size", "NCL's SC grows from batch 256 to 1024", above("NCL 1024", "NCL 256")),
    _sweep(
        "Table 16",
        "batch_size",
        "BayesNCL at batch 256 has higher SC than NCL at 1024",
        above("BayesNCL 256", "NCL 1024"),
    ),
    _sweep(
        "Table 17",
        "batch_size",
        "BayesNCL at batch 256 probes better than NCL at a large batch (ours 1024, the paper's 4096)",
        above("BayesNCL 256", "NCL 1024", PROBE),
        above("BayesNCL 256", "NCL 4096", PROBE),
    ),
    Claim(
        "Table 6",
        "the gate costs no background accuracy (ours on scenes, the paper's on Waterbirds)",
        "background",
        "scenes",
        above("BayesNCL", "NCL", "background_top1"),
        NO_LOSS,
    ),
]


MEANING = ("consistency_excess", HELD_OUT, "consistency_supported")


def _gate_raises(
    columns: tuple[str, ...], study: str, dataset: str, setting: str, suffix: str = ""
) -> list[Claim]:
    arms = f"BayesNCL{suffix}", f"NCL{suffix}"
    return [
        Claim(
            "ours", f"{setting}: the gate raises {SCORES[column].name}", study, dataset, above(*arms, column)
        )
        for column in columns
    ]


def _pretrained(setting: str, suffix: str) -> list[Claim]:
    columns = (SC, *MEANING, "retrieval_p5")
    return _gate_raises(columns, "pretrained", "cifar100", setting, suffix)


def _sky(share: float) -> list[Claim]:
    gated, setting = f"BayesNCL {share}", f"{share:.0%} sky"
    questions = {
        "the gate raises retrieval of the object": above(gated, f"NCL {share}", "retrieval_p5"),
        "commoner features pass the gate less often": ((-1, gated, "prevalence_pass"),),
    }
    return [Claim("ours", f"{setting}: {text}", "sky", "scenes", terms) for text, terms in questions.items()]


def _at_heads(study: str, questions: dict[str, tuple[Term, ...]]) -> list[Claim]:
    return [Claim("ours", text, study, "cifar100", terms, scale="heads") for text, terms in questions.items()]


def _thinned_ncl_over_gate(column: str, times: float = 1) -> tuple[Term, ...]:
    """NCL's score with its smallest entries dropped, down to BayesNCL's density, less `times` BayesNCL's."""
    return (1, "NCL", f"matched.{column}"), (-times, "BayesNCL", column)


def _over_half(arm: str, sign: int = 1) -> tuple[Term, ...]:
    """The arm's lead in SC over NCL, less half of BayesNCL's; or, with `sign` -1, the reverse."""
    lead = (sign, arm, SC), (-sign, "NCL", SC)
    half = (-0.5 * sign, "BayesNCL", SC), (0.5 * sign, "NCL", SC)
    return lead + half if sign > 0 else half + lead


OPEN_REMOVES_HALF = _over_half(OPEN, -1)
GAIN = {
    "over half of the gain is there with shuffled labels": (
        *above("BayesNCL", "NCL", "consistency_shuffled"),
        *((-0.5, "BayesNCL", SC), (0.5, "NCL", SC)),
    ),
    "the gate raises held-out SC": above("BayesNCL", "NCL", HELD_OUT),
    "the gate raises SC over working features (added later)": above(
        "BayesNCL", "NCL", "consistency_supported"
    ),
    "batch norm in training mode enlarges the gain in SC": (
        *above("BayesNCL", "NCL", f"batch_statistics.{SC}"),
        *((-1, "BayesNCL", SC), (1, "NCL", SC)),
    ),
}
THINNING = {
    "thinned NCL has higher held-out SC than BayesNCL": _thinned_ncl_over_gate(HELD_OUT),
    "thinned NCL has 1.5 times BayesNCL's held-out SC": _thinned_ncl_over_gate(HELD_OUT, 1.5),
    "thinned NCL retrieves no worse than BayesNCL": _thinned_ncl_over_gate("retrieval_p5"),
}
CAUSES = {
    "a random gate raises SC over NCL": above("random gate", "NCL"),
    "the learned gate has higher SC than a random one": above("BayesNCL", "random gate"),
    "the learned gate has higher SC over working features than a random one (added later)": above(
        "BayesNCL", "random gate", "consistency_supported"
    ),
    "passing goes with prevalence more under a random gate than a learned one (added later)": above(
        "random gate", "BayesNCL", "prevalence_pass"
    ),
    "renormalising raises SC": above("BayesNCL", "no renormalising"),
    "the gate raises SC without weight decay": above("BayesNCL without decay", "NCL without decay"),
    "weight decay widens the gap between H mean and H sum": (
        *above("BayesNCL", "BayesNCL without decay", "entropy_mean"),
        *above("BayesNCL without decay", "BayesNCL", "entropy_sum"),
    ),
}
START: dict[str, tuple[Term, ...]] = {
    "the gate raises SC": above("BayesNCL", "NCL"),
    "starting open lowers SC": above("BayesNCL", OPEN),
    "starting open removes over half of the gain in SC": OPEN_REMOVES_HALF,
    "the gate raises purity": above("BayesNCL", "NCL", "purity"),
    "the gate leaves fewer working features": above("NCL", "BayesNCL", "usable"),
}


MECHANISM = {
    "starting open removes over half of the gain in SC (added later)": OPEN_REMOVES_HALF,
    "a random gate for the first 500 steps raises SC": above("brief random gate", "NCL"),
    "that brief gate gives over half of the gain in SC": _over_half("brief random gate"),
    "NCL with 128 features gives under half of the gain": _over_half("NCL 128", -1),
    "the gate raises SC on uncentred features": above("BayesNCL uncentred", "NCL uncentred"),
    "starting open lowers SC on uncentred features (added later)": above(
        "BayesNCL uncentred", f"{OPEN} uncentred"
    ),
}
TINY_IMAGENET: dict[str, tuple[Term, ...]] = {
    **START,
    **{text.replace(" (added later)", ""): terms for text, terms in GAIN.items()},
    "the gate raises SC in class-sorted batches": above("BayesNCL", "NCL", f"class_sorted.{SC}"),
}
LASTING: dict[str, tuple[Term, ...]] = {
    "the gate raises SC at the end of training": by_batch(above("BayesNCL", "NCL")),
    "starting open lowers SC at the end of training": by_batch(above("BayesNCL", OPEN)),
    "the gate lowers the active ratio": by_batch(above("NCL", "BayesNCL", "active_ratio")),
    "the gate raises detection": by_batch(above("BayesNCL", "NCL", "detection")),
}
RETRIEVAL: dict[str, tuple[Term, ...]] = {
    f"with {kept} features kept, BayesNCL retrieves better than {name}": (
        (1, "BayesNCL", f"retrieval_p5_d{kept}"),
        (-1, "NCL", f"{prefix}retrieval_p5_d{kept}"),
    )
    for kept in (64, 256)
    for name, prefix in (("NCL", ""), ("thinned NCL", "matched."))
}
SUPPRESSION = Claim(
    "Abstract",
    "the gate suppresses common features: they pass it less often",
    "main",
    "cifar100",
    ((-1, "BayesNCL", "prevalence_pass"),),
    scale="heads",
)
PAPER_CLAIMS = {
    "CIFAR": [SUPPRESSION, *_main("cifar10"), *_main("cifar100")],
    "dynamics": _dynamics("gv", "GV over rows") + _dynamics("gv_steps", "GV over steps"),
    "ablations": ABLATIONS,
    "ImageNet-100": _main("imagenet100"),
}
PAPER_CLAIMS |= {
    group: [
        dataclasses.replace(claim, study=study, paper_study=claim.study, scale="")
        for claim in (SUPPRESSION, *_main("cifar100"), *PAPER_CLAIMS["dynamics"])
        if {arm for _, arm, _ in claim.terms} <= PAIR.keys()
    ]
    for group, study in (("long, end to end", "end_to_end"), ("ResNet-18", "resnet18"))
}
OUR_QUESTIONS = {
    "meaning": [
        claim for d in ("cifar10", "cifar100") for claim in _gate_raises(MEANING, "main", d, NAMES[d])
    ],
    "pretrained": _pretrained("raw features", "") + _pretrained("standardised features", " standardised"),
    "dinov2": _gate_raises(
        (SC, "consistency_shuffled", HELD_OUT, "retrieval_p5"), "dinov2", "cifar100", "DINOv2"
    ),
    "gain": _at_heads("main", GAIN | THINNING),
    "end_to_end": [
        Claim("ours", f"{network}: {text}", study, "cifar100", terms)
        for study, network in (("end_to_end", "small network"), ("resnet18", "ResNet-18"))
        for text, terms in (
            {"the gate raises SC": above("BayesNCL", "NCL")} | GAIN | THINNING | RETRIEVAL
        ).items()
    ],
    "thinned_cl": [
        Claim(
            "ours",
            f"{NAMES[dataset]}: NCL has higher {SCORES[column].name} than CL thinned to its density",
            "thinned_cl",
            dataset,
            ((1, "NCL", column), (-1, "CL", f"matched.{column}")),
        )
        for dataset in ("cifar10", "cifar100")
        for column in (SC, HELD_OUT)
    ],
    "retrieval": _at_heads("retrieval", RETRIEVAL),
    "start": _at_heads("start", START),
    "resnet18": [
        Claim("ours", f"ResNet-18: {text}", "resnet18", "cifar100", terms)
        for text, terms in list(START.items())[1:]
    ],
    "lasting": [Claim("ours", text, "lasting", "cifar100", terms) for text, terms in LASTING.items()],
    "depth": [
        Claim("ours", f"narrow ResNet: {text}", "depth", "cifar100", terms) for text, terms in LASTING.items()
    ],
    "mechanism": _at_heads("mechanism", MECHANISM),
    "tiny_imagenet": [
        Claim("ours", text, "tiny_imagenet", "tiny-imagenet", terms) for text, terms in TINY_IMAGENET.items()
    ],
    "causes": _at_heads("causes", CAUSES),
    "sky": [claim for share in SKY_SHARES for claim in _sky(share)],
}


def _reworded(claims: list[Claim], ending: str, wording: str) -> Claim:
    """The one claim whose statement ends so, in other words."""
    (claim,) = (claim for claim in claims if claim.statement.endswith(ending))
    return dataclasses.replace(claim, statement=wording)


def _on_resnet18(ending: str, wording: str) -> Claim:
    return dataclasses.replace(_reworded(PAPER_CLAIMS["ResNet-18"], ending, wording), scale="paper-cifar")


def _by_batch(group: str, ending: str, wording: str) -> Claim:
    """One of our questions, asked of the scores as the authors take them."""
    claim = _reworded(OUR_QUESTIONS[group], ending, wording)
    return dataclasses.replace(claim, terms=by_batch(claim.terms))


MAIN_CLAIMS = [
    _on_resnet18("BayesNCL has higher SC than NCL", "The gate raises SC."),
    _on_resnet18("better than NCL", "It improves retrieval with 64 features."),
    _on_resnet18("higher GV (GV over rows)", "In NCL, frequent features have noisier gradients."),
    _on_resnet18("AF-GV (GV over rows)", "The gate weakens that link."),
    _on_resnet18("pass it less often", "It blocks common features."),
    _on_resnet18("no probe accuracy", "It costs no linear-probe accuracy."),
]


# The letters are rows of the table in `argument.py`.
MAIN_QUESTIONS = [
    _by_batch("gain", "shuffled labels", "Row C: is over half of the gain there with shuffled labels?"),
    _by_batch("start", "half of the gain in SC", "Row D: does starting open remove over half of it?"),
    _by_batch("mechanism", "gain in SC (added later)", "Row E: the same question (added later)."),
    _by_batch("tiny_imagenet", "half of the gain in SC", "Row F: the same question."),
    _by_batch("mechanism", "raises SC on uncentred features", "Row H: does the gate raise SC?"),
    _reworded(OUR_QUESTIONS["lasting"], "raises SC at the end of training", "Row I: the same question."),
    _reworded(
        OUR_QUESTIONS["pretrained"],
        "raw features: the gate raises held-out SC",
        "Row J: does it raise held-out SC?",
    ),
]


def claims_of(study: str) -> list[Claim]:
    """Every claim and question that a study's rows answer."""
    groups = (*PAPER_CLAIMS.values(), *OUR_QUESTIONS.values())
    return [claim for group in groups for claim in group if claim.study == study]
