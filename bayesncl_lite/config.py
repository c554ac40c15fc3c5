"""One dataclass holds every setting of a run. Its fields are also the flags of `bayesncl train`."""

import dataclasses
import difflib
import hashlib
import json
import math
import numbers
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from .legacy import FORMAT_1
from .system import UserError

BUILT_IN = ("scenes", "cifar10", "cifar100")
CONTRASTIVE = ("cl", "ncl", "topk", "bayesncl", "ipw")
BASELINES = ("kmeans", "autoencoder")  # fitted to frozen features, with no contrastive loss
NOT_OF_IPW = ("hidden", "gelu_gradient", "temperature", "prior", "renormalise")  # settings that it ignores
OWN_ENCODER = "cl"  # the value of `frozen_from` that asks for an encoder to be trained first
MATCHING_OBJECTIVES = tuple(
    f"{space}-{estimator}{mutual_information}"
    for space in ("plane", "sphere")
    for estimator in ("kernel", "knn", "logdet")
    for mutual_information in ("", "-mi")
)
FROM_SCRATCH = ("small", "small-uncentred", "resnet18-narrow", "resnet18", "resnet50")
# The values of each setting that names code. `parts` has the code, and `register` adds to these.
PARTS = {
    "backbone": [*FROM_SCRATCH, "timm:NAME", "hf:NAME", "stored:D"],
    "head": ["gated"],
    "gate": ["ste", "gumbel", "soft"],
    "objective": ["infonce", *MATCHING_OBJECTIVES],
}
PRETRAINED = {"timm:NAME", "hf:NAME", "stored:D"}  # the backbones that come with their weights
MAX_LAYER = 2**29
# The first setting of each group, with the group's title.
GROUPS = {
    "data": "data",
    "method": "model",
    "temperature": "loss and gate",
    "seed": "optimiser",
    "min_area": "views",
    "snapshot_size": "scoring",
    "precision": "hardware",
}


class Rule(NamedTuple):
    words: str
    holds: Callable[[Any], bool]
    choices: Collection = ()  # read at each use, so a table may grow

    def __str__(self) -> str:
        return self.words + ", ".join(map(str, self.choices))


POSITIVE = Rule("positive", lambda v: v > 0)
NOT_NEGATIVE = Rule("zero or more", lambda v: v >= 0)
TWO_OR_MORE = Rule("2 or more", lambda v: v >= 2)
OPEN_UNIT = Rule("strictly between 0 and 1", lambda v: 0 < v < 1)
UNIT = Rule("between 0 and 1", lambda v: 0 <= v <= 1)
SEED = Rule("0 to 2**32", lambda v: 0 <= v <= 2**32)


def between(low: int, high: int) -> Rule:
    return Rule(f"{low} to {high:,}", lambda v: low <= v <= high)


def one_of(choices: Collection, key: Callable = lambda v: v) -> Rule:
    return Rule("one of ", lambda v: key(v) in choices, choices)


def setting(default: Any, meaning: str, rule: Rule | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"meaning": meaning, "rule": rule})


def kind_of(backbone: str) -> str:
    """The setting `backbone` as PARTS lists it."""
    prefix, colon, rest = backbone.partition(":")
    if prefix == "stored" and rest.isdecimal():
        return "stored:D"
    return f"{prefix}:NAME" if colon else backbone


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run. `Config.preset` has the recipes.

    The defaults are the paper's for CIFAR, except that `spike_limit` skips gradient spikes.
    """

    data: str = setting(
        "scenes", f"{', '.join(BUILT_IN)}, a folder of images, or a file of images or embeddings"
    )
    train_size: int = setting(0, "use at most this many training images; 0 is all", NOT_NEGATIVE)
    test_size: int = setting(0, "use at most this many test images; 0 is all", NOT_NEGATIVE)
    holdout: int = setting(0, "evaluate on this many training images, kept out of training", NOT_NEGATIVE)
    classes: str = setting("", "a text file that names the class folders to use, one a line")
    labels: str = setting("", "FILE[:COLUMN], a table of file names and classes for a folder of images")
    class_names: str = setting("", "a table with each class, and then the name to show for it")
    sky_prevalence: float = setting(0.6, "share of scenes whose background is sky", UNIT)
    image_size: int = setting(32, "side of a view in pixels", between(16, 2_048))

    method: str = setting("bayesncl", "what is trained", one_of(CONTRASTIVE + BASELINES))
    head: str = setting("gated", "a registered head takes the place of the method", one_of(PARTS["head"]))
    backbone: str = setting(
        "resnet18", "the image encoder; a timm or hf model is frozen", one_of(PARTS["backbone"], kind_of)
    )
    frozen_from: str = setting("", "freeze the backbone of this run folder; cl trains one first, at lite")
    encoder_seed: int = setting(0, "seed of the encoder that frozen_from=cl trains", SEED)
    cached_views: int = setting(
        4, "views stored per image for a frozen backbone; 1 is the plain image", POSITIVE
    )
    neighbours: int = setting(
        0, "the partner is one of this many nearest training images; 0 is another view", between(0, 1_000)
    )
    standardise: bool = setting(True, "give a frozen backbone's features zero mean and unit variance")
    normalisation: str = setting(
        "auto",
        "the pixels' mean and standard deviation; auto is the data set's",
        one_of(("plain", "cifar10", "cifar100", "imagenet", "auto")),
    )
    norm_per_view: bool = setting(True, "give each view its own batch-norm statistics")
    hidden: int = setting(2048, "hidden width of the projector and the gate", between(2, 2**17))
    dimensions: int = setting(256, "K, the number of features", between(1, 2**17))
    input_noise: float = setting(
        0.0, "standard deviation of the noise that training adds to the head's input", NOT_NEGATIVE
    )
    gelu_gradient: bool = setting(True, "give the features' ReLU the gradient of GELU")
    active: int = setting(16, "features that k-means or the autoencoder keeps for each image", POSITIVE)

    temperature: float = setting(0.2, "tau of InfoNCE", POSITIVE)
    prior: float = setting(0.8, "rho, the prior chance of an open gate; Top-k keeps rho K", OPEN_UNIT)
    kl_weight: float = setting(3e-5, "lambda, the weight of the KL term", NOT_NEGATIVE)
    gate: str = setting("ste", "how alpha becomes a mask", one_of(PARTS["gate"]))
    gate_start: float = setting(0.5, "chance of an open gate before training", OPEN_UNIT)
    gate_steps: int = setting(0, "open every gate for good after this many steps; 0 never does", NOT_NEGATIVE)
    gate_depth: int = setting(2, "linear layers in the gate", one_of((1, 2, 3)))
    stop_gradient: bool = setting(True, "keep the gate's gradient out of the backbone")
    renormalise: bool = setting(True, "InfoNCE scales gated features back to length one")
    prevalence_power: float = setting(
        0.6, "in the loss of method ipw, the power of 1 / prevalence; a higher one gives more kinds", UNIT
    )
    auto_power: bool = setting(
        False, "set prevalence_power by how varied the frozen features are; giving a power turns it off"
    )
    remedy: str = setting(
        "none",
        "reweight the features, or set the prior, by their prevalence",
        one_of(("none", "ipw", "prevalence-prior")),
    )
    objective: str = setting("infonce", "the loss on the features", one_of(PARTS["objective"]))

    seed: int = setting(0, "fixes the weights, the order and the views", SEED)
    epochs: int = setting(200, "passes over the training images; 0 leaves the model untrained", NOT_NEGATIVE)
    steps: int = setting(
        0, "train for this many steps, rounded up to whole epochs, in place of epochs", NOT_NEGATIVE
    )
    max_epochs: int = setting(
        0, "with steps, stop at this many epochs if that is sooner; 0 is no limit", NOT_NEGATIVE
    )
    batch_size: int = setting(256, "images a step, over all processes", TWO_OR_MORE)
    optimizer: str = setting("lars", "the paper's is lars", one_of(("lars", "adamw")))
    learning_rate: float = setting(0.4, "peak learning rate", POSITIVE)
    autoencoder_rate: float = setting(1e-3, "learning rate of the autoencoder's Adam", POSITIVE)
    gate_lr_ratio: float = setting(
        0.25, "the gate's rate over learning_rate; 0 never trains it", NOT_NEGATIVE
    )
    scale_rate: bool = setting(True, "multiply all but the gate's rate by batch_size / 256")
    warmup_epochs: float = setting(10.0, "length of the warm-up; at most half the run is used", NOT_NEGATIVE)
    warmup_start: float = setting(3e-5, "learning rate of the first step", POSITIVE)
    momentum: float = setting(0.9, "momentum of the gradient", UNIT)
    weight_decay: float = setting(
        1e-4, "decay of weights; LARS spares biases and norm parameters", NOT_NEGATIVE
    )
    trust: float = setting(0.02, "LARS limits a step to this share of a weight's norm", POSITIVE)
    spike_limit: float = setting(
        5.0,
        "skip a single step whose gradient is this many times the usual; 0 never does",
        Rule("0, or 2 or more", lambda v: v == 0 or v >= 2),
    )

    min_area: float = setting(0.08, "smallest share of the image that a crop keeps", OPEN_UNIT)
    bicubic: bool = setting(True, "resize crops bicubically, not bilinearly")
    jitter: float = setting(1.0, "strength of colour jitter; 1 is the paper's", UNIT)
    blur: float = setting(0.5, "chance that a view is blurred", UNIT)

    snapshot_size: int = setting(5_000, "test images scored at each snapshot", POSITIVE)
    snapshots: int = setting(10, "points of training at which each feature is scored", between(1, 1_000))
    probe_epochs: int = setting(50, "epochs of the linear probe", POSITIVE)
    probe_views: bool = setting(True, "train the linear probe on fresh crops and flips")

    precision: str = setting(
        "fp16", "fp16 needs CUDA, else fp32; auto takes the fastest", one_of(("auto", "fp32", "fp16", "bf16"))
    )
    compile: bool = setting(True, "compile the views, a frozen backbone's heads, and on CUDA the backbone")
    cuda_graphs: bool = setting(False, "on one GPU, replay each step as a CUDA graph")
    device: str = setting("auto", "auto, cpu, mps, cuda or cuda:N")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _validated(field, getattr(self, field.name)))
        if self.remedy != "none" and (self.is_baseline or self.method == "ipw"):
            raise UserError(f"remedy {self.remedy} is for a method that uses InfoNCE, not for {self.method}")
        if self.remedy != "none" and self.method == "cl":
            raise UserError(
                f"remedy {self.remedy} needs non-negative features, which method {self.method} lacks"
            )
        if self.is_ipw and self.objective != "infonce":
            raise UserError("method ipw has its own loss; for another objective name a method, such as ncl")
        check_layer(self.hidden, self.dimensions)
        if self.gate_depth == 3:
            check_layer(self.hidden, self.hidden // 2)
        if not self.renormalise and self.objective != "infonce":
            raise UserError(f"only infonce can do without renormalising; the objective is {self.objective}")
        if self.remedy == "prevalence-prior" and self.method != "bayesncl":
            raise UserError("remedy prevalence-prior needs a gate: use method bayesncl")

    @property
    def pretrained(self) -> bool:
        """Whether the backbone comes with its weights. It then enlarges small images itself."""
        return kind_of(self.backbone) in PRETRAINED

    @property
    def stored(self) -> bool:
        """Whether the data are stored views, which are features already."""
        return kind_of(self.backbone) == "stored:D"

    @property
    def frozen(self) -> bool:
        """Whether only the heads train, on the backbone's stored features."""
        return self.pretrained or bool(self.frozen_from)

    @property
    def is_baseline(self) -> bool:
        """Whether the head is fitted without a contrastive loss."""
        return self.method in BASELINES and self.head == "gated"

    @property
    def is_ipw(self) -> bool:
        """Whether the head is a softmax that trains on the IPW similarity."""
        return self.method == "ipw" and self.head == "gated"

    @property
    def uses_info_nce(self) -> bool:
        """Whether the loss is InfoNCE, whose chance level is known."""
        return self.objective == "infonce" and not (self.is_ipw or self.is_baseline)

    @classmethod
    def preset(cls, name: str, **changes: Any) -> "Config":
        """The preset `name`, with `changes` on top."""
        if name not in PRESETS:
            raise UserError(f"preset must be one of {', '.join(PRESETS)}; got {name!r}")
        recipe = PRESETS[name]
        is_ipw = changes.get("method", "ipw") == "ipw" and changes.get("head", "gated") == "gated"
        if name == "photos" and not is_ipw:
            recipe = PHOTOS_WITHOUT_IPW
        return cls().replace(**(recipe | _with_precedence(changes)))

    def replace(self, **changes: Any) -> "Config":
        """A copy with some settings changed."""
        known = [field.name for field in dataclasses.fields(self)]
        for name in changes:
            if name not in known:
                hint = "".join(f"; did you mean {m}?" for m in difflib.get_close_matches(name, known, 1))
                raise UserError(f"unknown setting {name}{hint}")
        changed = dataclasses.replace(self, **_with_precedence(changes))
        if self.is_ipw and not changed.is_ipw and self.input_noise == PRESETS["photos"]["input_noise"]:
            return dataclasses.replace(self, **_undone_for_other_methods(self) | _with_precedence(changes))
        return changed

    def identity(self) -> dict[str, Any]:
        """The settings that make this run what it is. Where and how it is computed are not among them."""
        return {
            k: v
            for k, v in dataclasses.asdict(self).items()
            if k not in ("precision", "compile", "cuda_graphs", "device", "class_names")
        }

    def digest(self) -> str:
        """A short name for the identity. What format 1 takes for granted is left out, so keys last."""
        defaults = Config(**FORMAT_1).identity()
        changed = {k: v for k, v in self.identity().items() if v != defaults[k]}
        return hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:10]


def _with_precedence(changes: dict[str, Any]) -> dict[str, Any]:
    """A length or a power that is asked for takes effect, whatever rule was to set or limit it."""
    turned_off: dict[str, Any] = {}
    if "epochs" in changes:
        turned_off["steps"] = 0
    elif changes.get("steps"):
        turned_off["max_epochs"] = 0
    if "prevalence_power" in changes:
        turned_off["auto_power"] = False
    return turned_off | changes


def _undone_for_other_methods(config: Config) -> dict[str, Any]:
    """What the preset photos set in `config` for method ipw alone, as it has that for the other methods."""
    from_preset = [name for name, value in PRESETS["photos"].items() if getattr(config, name) == value]
    if "steps" not in from_preset and "max_epochs" in from_preset:  # a length that was asked for stays
        from_preset.remove("max_epochs")
    return {name: PHOTOS_WITHOUT_IPW.get(name, getattr(Config, name)) for name in from_preset}


def check_layer(inputs: int, outputs: int) -> None:
    if inputs * outputs > MAX_LAYER:
        raise UserError(
            f"a layer may have {MAX_LAYER:,} weights at most, not {inputs:,} x {outputs:,}; lower hidden"
        )


def _validated(field: dataclasses.Field, value: Any) -> Any:
    kind: Any = type(field.default)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise UserError(f"{field.name} must be of type {kind.__name__}; got {value!r}")
    value = kind(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise UserError(f"{field.name} must be finite; got {value}")
    rule = field.metadata["rule"]
    if rule and not rule.holds(value):
        raise UserError(f"{field.name} must be {rule}; got {value!r}")
    return value


# Chosen with NCL, by kNN accuracy on 5,000 held-out CIFAR-10 training images.
_LITE = {
    "backbone": "small",
    "hidden": 512,
    "train_size": 25_000,
    "epochs": 15,
    "learning_rate": 0.2,
    "weight_decay": 1e-3,
    "warmup_epochs": 1.0,
    "min_area": 0.3,
    "jitter": 0.5,
    "blur": 0.0,
    "bicubic": False,
    "normalisation": "plain",
    "norm_per_view": False,
    "scale_rate": False,
    "probe_epochs": 20,
    "probe_views": False,
    "precision": "auto",
}
# What the preset photos means for any other method or head: a frozen DINOv2, and neighbours as partners.
PHOTOS_WITHOUT_IPW: dict[str, Any] = {
    "backbone": "hf:facebook/dinov2-small",
    "image_size": 112,
    "method": "ncl",
    "neighbours": 10,
    "cached_views": 1,
    "hidden": 256,
    "temperature": 0.15,
    "autoencoder_rate": 5e-3,
    "steps": 2_500,
    "max_epochs": 150,
    "epochs": 100,
    "warmup_epochs": 25.0,
    "min_area": 0.3,
    "jitter": 0.5,
    "blur": 0.0,
    "snapshots": 1,
    "probe_epochs": 20,
    "probe_views": False,
    "precision": "auto",
    "compile": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "smoke": _LITE | {"train_size": 5_000, "test_size": 2_000, "epochs": 6, "compile": False},
    "lite": _LITE,
    # The paper's optimiser for its 39,000 steps, at 97 an epoch, on stored views of a frozen encoder.
    "heads": _LITE
    | {
        "frozen_from": "cl",
        "cached_views": 12,
        "min_area": 0.2,
        "hidden": 256,
        "epochs": 402,
        "warmup_epochs": 20.0,
        "learning_rate": 0.4,
        "scale_rate": True,
        "weight_decay": 1e-4,
        "snapshot_size": 10_000,
    },
    # The winner of the study in "What works".
    "photos": PHOTOS_WITHOUT_IPW
    | {
        "method": "ipw",
        "auto_power": True,
        "input_noise": 1.4,
        "optimizer": "adamw",
        "learning_rate": 6e-3,
        "weight_decay": 4.0,
        "scale_rate": False,
        "steps": 300,
        "max_epochs": 0,
    },
    "paper-cifar": {},
    "paper-imagenet100": {
        "image_size": 224,
        "hidden": 16_384,
        "dimensions": 2_048,
        "gelu_gradient": False,
        "prior": 0.6,
        "epochs": 100,
        "batch_size": 128,
        "learning_rate": 0.15,
        "gate_lr_ratio": 0.1 / 0.15,
    },
}
