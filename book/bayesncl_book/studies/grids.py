"""Every study, declared before it is run."""

import dataclasses
from typing import Any

from bayesncl_book.studies import matching, measures, sparsity, tiny_imagenet
from bayesncl_book.studies.design import Arms, Study

PAIR: Arms = {"NCL": {"method": "ncl"}, "BayesNCL": {"method": "bayesncl"}}
OPEN = "starts open"
TRIO: Arms = {**PAIR, OPEN: {"method": "bayesncl", "gate_start": 0.8}}
UNCENTRED: Arms = {
    f"{name} uncentred": {**arm, "backbone": "small-uncentred", "standardise": False}
    for name, arm in TRIO.items()
}
METHODS: Arms = {
    "CL": {"method": "cl"},
    "NCL": PAIR["NCL"],
    "Top-k": {"method": "topk"},
    "Gumbel": {"method": "bayesncl", "gate": "gumbel"},
    "BayesNCL": PAIR["BayesNCL"],
}
BOTH_CIFARS = ("cifar10", "cifar100")
SKY_SHARES = (0.2, 0.6, 0.95)


def _pair_at(setting: str, *values: float) -> Arms:
    return {f"{name} {value}": {**arm, setting: value} for value in values for name, arm in PAIR.items()}


def _gate_at(setting: str, *values: float) -> Arms:
    return {"NCL": PAIR["NCL"]} | {f"{value:g}": {"method": "bayesncl", setting: value} for value in values}


STUDIES = {
    "main": Study(
        "Do the five methods rank as in Tables 1, 2 and 11?",
        {"untrained": {"method": "ncl", "epochs": 0}, **METHODS},
        BOTH_CIFARS,
        at_lite={},
        measure=measures.retrieval,
    ),
    "dynamics": Study(
        "Does the gate weaken the correlations of Table 3?",
        PAIR,
        preset="heads",
        at_lite={},
        measure=measures.gradient_dynamics,
    ),
    "gate_design": Study(
        "Which parts of the gate matter (Tables 4, 9, 10 and 15)?",
        {
            **PAIR,
            "soft": {"gate": "soft"},
            "no stop-gradient": {"stop_gradient": False},
            "depth 1": {"gate_depth": 1},
            "depth 3": {"gate_depth": 3},
            "rate 0.1": {"gate_lr_ratio": 0.1},
            "rate 1": {"gate_lr_ratio": 1.0},
        },
        preset="heads",
    ),
    "prior": Study(
        "Is there a best prior (Table 13)?",
        _gate_at("prior", 0.2, 0.4, 0.6, 0.8, 0.9),
        preset="heads",
        measure=measures.per_feature,
    ),
    "kl_weight": Study(
        "Is there a best KL weight (Table 14)?",
        _gate_at("kl_weight", 3e-6, 3e-5, 3e-4, 3e-3, 3e-2),
        preset="heads",
    ),
    "width": Study("Does SC grow with K (Table 12)?", _pair_at("dimensions", 64, 256, 1024), preset="heads"),
    "batch_size": Study(
        "Can a large batch stand in for the gate (Tables 16 and 17)?",
        _pair_at("batch_size", 256, 512, 1024),
        preset="heads",
    ),
    "background": Study("Is the background still readable (Table 6)?", PAIR, ("scenes",)),
    "sky": Study(
        "Does the gate help where one background is common?",
        _pair_at("sky_prevalence", *SKY_SHARES),
        ("scenes",),
        at_lite={},
        measure=measures.pass_rates,
    ),
    "pretrained": Study(
        "Do the findings hold on strong, frozen features?",
        {
            name + suffix: {**arm, "backbone": "timm:resnet18.a1_in1k", "hidden": 2048, "standardise": on}
            for suffix, on in (("", False), (" standardised", True))
            for name, arm in PAIR.items()
        },
        at_lite={"image_size": 96, "train_size": 5_000, "epochs": 20},
        changes={"image_size": 224},
    ),
    "ldm": Study(
        "Do the estimator and the space matter more than the mutual-information term?",
        matching.ARMS,
        ("cifar10",),
        at_lite={"epochs": 2},
        measure=matching.measure,
    ),
    "imagenet100": Study(
        "Tables 1, 2 and 5 on ImageNet-100. Needs --data.",
        {
            **METHODS,
            **{f"{name} ResNet-50": {**METHODS[name], "backbone": "resnet50"} for name in ("CL", *PAIR)},
        },
        ("imagenet100",),
        preset="paper-imagenet100",
        at_lite={},
        measure=measures.retrieval,
    ),
    "regression": Study(
        "Does today's code still give a recorded result?",
        {"BayesNCL": {"train_size": 2_000, "test_size": 1_000, "epochs": 3, "precision": "fp32"}},
        ("scenes",),
        preset="smoke",
        seeds=lambda dataset, arm: 1,
    ),
}

# At the preset `heads`, a sweep takes a quarter of the paper's steps: 9,991.
SWEEP = {"epochs": 103, "warmup_epochs": 5.0}


def _on_heads(question: str, arms: Arms, **rest: Any) -> Study:
    usual: dict[str, Any] = {"preset": "heads", "measure": measures.over_training, "changes": SWEEP}
    return Study(question, arms, **usual | rest)


def _at_heads(name: str, arms: Arms | None = None, **rest: Any) -> tuple[str, Study]:
    return name, _on_heads(STUDIES[name].question, arms or STUDIES[name].arms, **rest)


def _main_seeds(dataset: str, arm: str) -> int:
    return {"cifar100": 5 if arm in PAIR else 3, "cifar10": 3 if arm in PAIR else 0}.get(dataset, 3)


# What these studies are at `heads`. With the backbone frozen, a stop-gradient has nothing to stop.
AT_HEADS = dict(
    [
        _at_heads(
            "main",
            {arm: METHODS[arm] for arm in ("NCL", "Top-k", "Gumbel", "BayesNCL")},
            measure=sparsity.full_scores,
            changes={},
            datasets=BOTH_CIFARS[::-1],
            seeds=_main_seeds,
        ),
        _at_heads("dynamics", measure=measures.dimensions_over_training, changes={}, seeds=_main_seeds),
        _at_heads("prior", _gate_at("prior", 0.2, 0.4, 0.5, 0.6, 0.8, 0.9)),
        _at_heads("kl_weight", _gate_at("kl_weight", 0.0, 3e-6, 3e-5, 3e-4, 3e-3)),
        _at_heads(
            "gate_design", {k: v for k, v in STUDIES["gate_design"].arms.items() if k != "no stop-gradient"}
        ),
        _at_heads("width"),
        _at_heads("batch_size"),
    ]
)
# The paper's 39,000 steps, and its warm-up, on the book's half of the training images.
PAPER_STEPS = {"train_size": 25_000, "epochs": 402, "warmup_epochs": 20.0, "snapshot_size": 10_000}
CPU_RECIPE = PAPER_STEPS | {"hidden": 512, "probe_epochs": 20, "probe_views": False, "precision": "auto"}
LASTING = Study(
    "Does the gain last when an uncentred network trains from end to end?",
    TRIO,
    preset="paper-cifar",
    at_lite={},
    measure=sparsity.dynamics_in_both_modes,
    changes=CPU_RECIPE | {"backbone": "small-uncentred", "snapshots": 40, "spike_limit": 0.0},
)
STUDIES |= {
    "causes": _on_heads(
        "What makes the gain in SC?",
        {
            **PAIR,
            "random gate": {"gate_lr_ratio": 0.0},
            "no renormalising": {"renormalise": False},
            **{f"{name} without decay": {**arm, "weight_decay": 0.0} for name, arm in PAIR.items()},
        },
    ),
    "retrieval": _on_heads(
        "Does the gate's lead in retrieval need the cut to a few features?",
        PAIR,
        measure=sparsity.by_dimensions_kept,
    ),
    "dinov2": _on_heads(
        "Do the findings hold on a self-supervised encoder?",
        PAIR,
        measure=sparsity.in_both_modes,
        # 98 px is the size of DINOv2's small training crops. 527 epochs of 19 steps are 10,013.
        changes={
            **{"backbone": "hf:facebook/dinov2-small", "image_size": 98, "train_size": 5_000},
            **{"cached_views": 4, "epochs": 527, "warmup_epochs": 26.0, "precision": "fp32"},
        },
    ),
    "end_to_end": Study(
        "Does the gain appear when a centred network trains from end to end?",
        PAIR,
        preset="paper-cifar",
        at_lite={},
        measure=sparsity.full_scores_with_dynamics,
        changes=CPU_RECIPE | {"backbone": "small"},
    ),
    "resnet18": Study(
        "Does the paper's own recipe give the paper's result?",
        # The others are thinned to the density of the first.
        {arm: TRIO[arm] for arm in ("BayesNCL", "NCL", OPEN)},
        preset="paper-cifar",
        at_lite={},
        measure=sparsity.full_scores_with_dynamics,
        # As the authors do, skip only the steps that overflow fp16.
        changes=PAPER_STEPS | {"spike_limit": 0.0, "snapshots": 20},
        seeds=lambda dataset, arm: 1,
        on_gpu=True,
        keeps_features=True,
    ),
    "lasting": LASTING,
    "depth": dataclasses.replace(
        LASTING,
        question="Does a deeper network keep as many features active as the paper's?",
        changes={**LASTING.changes, "backbone": "resnet18-narrow"},
        seeds=lambda dataset, arm: 1,
    ),
    "start": _on_heads(
        "Is the gate's half-closed start the cause of the gain?",
        TRIO,
        measure=lambda run: sparsity.in_both_modes(run) | measures.open_share_at_start(run),
        changes={"precision": "fp32"},
        own_encoders=True,
    ),
    "long_prior": _on_heads(
        "What does the prior do to the first seed of `start`?",
        {f"{prior}": {"prior": prior} for prior in (0.2, 0.4, 0.6, 0.9)},
        measure=sparsity.in_both_modes,
        changes={"precision": "fp32"},
        seeds=lambda dataset, arm: 1,
    ),
    "mechanism": _on_heads(
        "How does the gate's start cause the gain?",
        {
            **TRIO,
            "brief random gate": {"gate_lr_ratio": 0.0, "gate_steps": 500},
            "NCL 128": {"method": "ncl", "dimensions": 128},
            **UNCENTRED,
        },
        measure=sparsity.in_both_modes,
        changes=SWEEP | {"precision": "fp32"},
    ),
    "tiny_imagenet": _on_heads(
        "Do ImageNet-100's head settings give the gain on Tiny ImageNet? Needs --data.",
        TRIO,
        datasets=("tiny-imagenet",),
        measure=tiny_imagenet.measure,
        prepare=tiny_imagenet.packed,
        # 52 epochs of 195 steps are 10,140, a tenth of the paper's. A tenth of them warm up, as there.
        changes={
            **{"image_size": 64, "dimensions": 2_048, "gelu_gradient": False, "prior": 0.6},
            **{"batch_size": 128, "learning_rate": 0.15, "gate_lr_ratio": 0.1 / 0.15},
            **{"epochs": 52, "warmup_epochs": 5.0},
        },
    ),
    "thinned_cl": Study(
        "Does CL match NCL once it is as sparse?",
        {arm: METHODS[arm] for arm in ("CL", "NCL")},
        BOTH_CIFARS,
        at_lite={},
        measure=sparsity.at_ncls_density,
    ),
}


def declared(name: str, preset: str | None = None) -> Study:
    """A study as it is at a preset, by default its own."""
    study = STUDIES[name]
    return AT_HEADS.get(name, study) if (preset or study.preset) == "heads" else study
