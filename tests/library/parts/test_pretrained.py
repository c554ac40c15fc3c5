"""Frozen timm and transformers encoders. All but one test stand seeded random weights in for the download."""

import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cases import save, scene
from conftest import stop_after
from PIL import Image

import bayesncl_lite as bl
from bayesncl_book.studies import cost
from bayesncl_lite.data.pairs import StoredPairs
from bayesncl_lite.model import Encoder
from bayesncl_lite.parts import pretrained
from bayesncl_lite.parts.pretrained import Pretrained
from bayesncl_lite.readers import load_data, preprocessing
from bayesncl_lite.runs import encoding
from bayesncl_lite.runs.embedding import embed_all
from bayesncl_lite.runs.encoding import plain_views, view_features
from bayesncl_lite.system import hardware

timm = pytest.importorskip("timm")
SMALL = {"backbone": "timm:test_resnet.r160_in1k", "image_size": 64, "train_size": 64, "test_size": 30}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Counts downloads and images encoded; `online = False` makes a download fail."""
    create = timm.create_model
    state = SimpleNamespace(online=True, seed=0, images=0)

    def create_model(name, pretrained, **options):
        if pretrained and not state.online:
            raise ConnectionError("no route to the hub")
        with torch.random.fork_rng([]):
            torch.manual_seed(state.seed if pretrained else 99)
            network = create(name, **options)
        network.register_forward_pre_hook(count)
        return network

    def count(network, inputs):
        state.images += len(inputs[0]) * (len(inputs[0]) > 2)  # one or two are self-checks

    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(timm, "create_model", create_model)
    return state


def test_seeds_and_methods_share_features_until_something_changes(hub, tiny):
    config = tiny.replace(**SMALL, cached_views=3, probe_views=True)
    bl.evaluate(bl.train(config))
    fixed = 3  # the views of the fixed image by which the cache knows the encoder
    assert hub.images == fixed + 64 * 3 + 64 + 30
    hub.images = 0
    bl.evaluate(bl.train(config, seed=1, method="ncl"))
    assert hub.images == fixed
    hub.images = 0
    bl.train(config, jitter=0.1)
    assert hub.images == fixed + 64 * 3
    hub.images, hub.seed = 0, 1
    bl.train(config, seed=2)
    assert hub.images == fixed + 64 * 3 + 30


def test_only_the_heads_learn_and_cached_features_are_the_models_own(hub, tiny):
    run, untrained = (bl.train(tiny, **SMALL, epochs=epochs) for epochs in (3, 0))
    torch.testing.assert_close(run.model.backbone.state_dict(), untrained.model.backbone.state_dict())
    assert not torch.equal(run.model.head.gate[0].weight, untrained.model.head.gate[0].weight)
    assert not run.model.train().backbone.network.training
    torch.testing.assert_close(run.encode().h, run.encode(run.data.test.images).h)


def test_a_pair_is_two_different_views_of_one_image(hub, tiny):
    run = bl.train(tiny, **SMALL, epochs=0)
    features = view_features(run.model, run.data.train)  # [N, V, D]
    rows = torch.arange(64)
    pair = StoredPairs(features, run.config, torch.device("cpu")).views(rows).view(2, 64, 1, -1)
    which = (pair == features).all(dim=3)  # [2, N, V]
    assert (which.sum(dim=2) == 1).all() and not (which[0] & which[1]).any()
    assert which.any(dim=1).all()


def test_a_saved_run_needs_neither_the_network_nor_the_cache(hub, tiny, tmp_path):
    scores = bl.evaluate(bl.train(tiny, **SMALL, out=tmp_path / "run"))
    hub.online = False
    shutil.rmtree(tmp_path / "data")
    assert bl.evaluate(tmp_path / "run") == pytest.approx(scores, nan_ok=True)
    assert bl.train(tiny, **SMALL, out=tmp_path / "run").finished


def test_a_stopped_run_resumes_exactly_and_offline(hub, tiny, tmp_path):
    whole = bl.train(tiny, **SMALL)
    with pytest.raises(KeyboardInterrupt):
        bl.train(tiny, **SMALL, out=tmp_path / "run", on_epoch=stop_after(2))
    hub.online = False
    resumed = bl.train(tiny, **SMALL, out=tmp_path / "run")
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_a_transformer_is_built_for_the_image_size(hub, tiny):
    backbone = Encoder.of(tiny.replace(backbone="timm:test_vit.r160_in1k", image_size=64)).backbone
    assert backbone(torch.rand(2, 3, 32, 32)).shape == (2, backbone.width)


def test_counting_operations_downloads_nothing(hub, tiny):
    hub.online = False
    assert cost.flops_per_pair(tiny.replace(**SMALL)) < cost.flops_per_pair(tiny) / 10


def test_failures_are_one_line_and_leave_no_run(hub, tiny_flags, tmp_path, refused, monkeypatch):
    command = ("train", *tiny_flags, "--out", tmp_path / "run", "--backbone")
    assert "did you mean resnet18.a1_in1k" in refused(*command, "timm:resnet18.a1_in1")
    hub.online = False
    assert "no route to the hub" in refused(*command, "timm:resnet18.a1_in1k")
    monkeypatch.setitem(sys.modules, "timm", None)
    assert refused(*command, "timm:resnet18.a1_in1k").endswith("needs timm: pip install timm\n")
    assert not (tmp_path / "run").exists()


def test_real_weights_give_timms_features_and_beat_an_untrained_encoder(tiny):
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        reference = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    except LocalEntryNotFoundError:
        pytest.skip("the Hugging Face hub is unreachable, and the weights are not in its cache")
    config = tiny.replace(train_size=200, method="ncl")
    run = bl.train(config, backbone="timm:resnet18.a1_in1k", image_size=64, cached_views=2)
    images = torch.rand(2, 3, 64, 64)
    mean, std = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(run.model(images).h, reference((images - mean) / std), atol=1e-4, rtol=1e-4)
    assert bl.evaluate(run)["knn_top1"] > bl.evaluate(bl.train(config, epochs=0))["knn_top1"] + 10


@pytest.mark.parametrize("standardise", [True, False])
def test_the_heads_do_not_see_the_features_mean_or_scale(hub, tiny, standardise):
    model = Encoder.of(tiny.replace(**SMALL, standardise=standardise))
    h = torch.randn(32, model.head.width)
    assert torch.allclose(model.head(h).z, model.head(3 * h + 5).z, atol=1e-3) == standardise


@pytest.fixture(scope="module")
def small_dinov2(tmp_path_factory):
    """A folder as the hub would give it, with random weights."""
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("dinov2")
    shape = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
    model = transformers.Dinov2Model(shape).eval()
    model.save_pretrained(folder)
    transformers.BitImageProcessor(image_mean=[0.1, 0.2, 0.3], image_std=[0.5] * 3).save_pretrained(folder)
    return f"hf:{folder}", model


def test_a_transformers_model_gives_its_own_features(small_dinov2, tiny):
    name, model = small_dinov2
    run = bl.load(bl.train(tiny, **SMALL | {"backbone": name, "image_size": 70}, frozen_from="cl").folder)
    images = torch.rand(2, 3, 70, 70)
    pixels = (images - torch.tensor([0.1, 0.2, 0.3])[:, None, None]) / 0.5
    torch.testing.assert_close(run.model(images).h, model(pixels).pooler_output)
    assert run.config.frozen_from == ""  # it needs no encoder to be trained first


def test_a_folder_without_a_model_is_named(small_dinov2, tiny, tmp_path):
    with pytest.raises(bl.UserError, match="could not load hf:"):
        bl.train(tiny, backbone=f"hf:{tmp_path}")


TINY_VIT = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
AT_64 = {"image_size": 64, "patch_size": 16, **TINY_VIT}
UNRESIZED = {"size": {"height": 64, "width": 64}}
FAMILIES = {
    "ViTMAE": (AT_64, "ViT", UNRESIZED, lambda out: out.last_hidden_state[:, 0]),
    "ViT": (AT_64, "ViT", UNRESIZED, lambda out: out.last_hidden_state[:, 0]),
    "IJepa": (AT_64, "ViT", UNRESIZED, lambda out: out.last_hidden_state.mean(dim=1)),
    "CLIPVision": (AT_64, "CLIP", {"size": 64, "crop_size": 64}, lambda out: out.pooler_output),
    "MobileViT": (
        {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3},
        "MobileViT",
        {"size": 64, "crop_size": 64},
        lambda out: out.pooler_output,
    ),
    "Segformer": (
        {"depths": [1] * 4, "hidden_sizes": [8, 8, 8, 16], "num_attention_heads": [1] * 4},
        "Segformer",
        UNRESIZED,
        lambda out: out.last_hidden_state.mean(dim=(2, 3)),
    ),
    "EfficientNet": (
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128, "initializer_range": 0.5},
        "EfficientNet",
        UNRESIZED,
        lambda out: out.pooler_output,
    ),
}


def saved_model(folder, family, shape, processor, options):
    library = pytest.importorskip("transformers")
    model = getattr(library, f"{family}Model")(getattr(library, f"{family}Config")(**shape)).eval()
    for module in model.modules():  # an untrained convolutional network would lose its input on the way
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.ones_(module.weight)
            model.train()
    if model.training:
        model(pixel_values=torch.rand(8, 3, 64, 64))
    model.eval().save_pretrained(folder)
    (processor := getattr(library, f"{processor}ImageProcessor")(**options)).save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize("family", FAMILIES)
def test_a_transformers_model_sees_what_its_processor_gives(family, tiny, tmp_path):
    *described, features = FAMILIES[family]
    model, processor = saved_model(tmp_path / "model", family, *described)
    model.config.mask_ratio = 0.0
    run = bl.load(
        bl.train(tiny, backbone=f"hf:{tmp_path / 'model'}", image_size=64, epochs=0, test_size=10).folder
    )
    images = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    wanted = features(model(**processor(list(images.numpy()), return_tensors="pt"))).detach()
    difference = (wanted[0] - wanted[1]).norm()
    assert (run.encode(images).h - wanted).norm() < 0.05 * difference  # perhaps in bf16
    run.model.config = run.config.replace(precision="fp32")
    assert (run.encode(images).h - wanted).norm() < 0.01 * difference
    assert Encoder.of(run.config.replace(image_size=96)).head.width == wanted.shape[1]


@pytest.mark.parametrize(("family", "dtype"), [("ViT", torch.bfloat16), ("EfficientNet", torch.float32)])
def test_auto_takes_bf16_only_for_a_model_that_it_does_not_spoil(family, dtype, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_faster_in_bf16", lambda: True)
    saved_model(tmp_path, family, *FAMILIES[family][:3])
    model = Encoder.of(tiny.replace(backbone=f"hf:{tmp_path}", image_size=64))
    assert encoding._precision(model) == dtype
    model.config = model.config.replace(precision="bf16")
    assert encoding._precision(model) == torch.bfloat16


SHAPES = [(32, 32), (120, 90), (135, 90), (136, 90), (160, 90), (90, 271)]
SHIFTS = [(0, 0), (0, 1), (1, 0), (1, 1)]
PROCESSORS = {
    "centre": ("Bit", {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}}),
    "squeezed": ("ViT", {"size": {"height": 224, "width": 224}}),
    "squeezed and cropped": ("DeiT", {"size": {"height": 256, "width": 256}, "crop_size": 224}),
    "crop_pct": ("ConvNext", {"size": {"shortest_edge": 224}, "crop_pct": 0.875}),
}


def views_of_each_form(run, tmp_path):
    """For pictures of each shape: the picture, and its view as a file, a PIL image, an array and a tensor."""
    for number, shape in enumerate(SHAPES):
        save(pixels := scene(number, *shape), tmp_path / "a.png")
        squares = [bl.explain(run, x).image for x in (tmp_path / "a.png", Image.fromarray(pixels), pixels)]
        views = [plain_views(run.model, x[None])[0] for x in (*squares, torch.tensor(pixels))]
        assert all(torch.equal(view, views[0]) for view in views)
        yield Image.fromarray(pixels), views[0]


@pytest.mark.parametrize("kind", PROCESSORS)
def test_a_picture_of_any_shape_gets_the_processors_resizing_and_crop(kind, tiny, tmp_path):
    name, sizes = PROCESSORS[kind]
    saved_model(tmp_path / "model", "ViT", AT_64, name, sizes)
    run = bl.train(tiny, backbone=f"hf:{tmp_path / 'model'}", image_size=112, epochs=0, test_size=2)
    halved = json.loads(json.dumps(sizes).replace("256", "128").replace("224", "112"))
    processor = getattr(sys.modules["transformers"], f"{name}ImageProcessor")(**halved, do_normalize=False)
    for image, view in views_of_each_form(run, tmp_path):
        assert (view - processor(image, return_tensors="pt")["pixel_values"][0]).abs().max() < 3 / 255


def test_a_timm_model_gets_its_crop_pct(hub, tiny, tmp_path):
    run = bl.train(tiny, **SMALL, epochs=0)
    wanted = timm.data.resolve_data_config({"input_size": (3, 64, 64)}, model=run.model.backbone.network)
    transform = timm.data.create_transform(**wanted | {"mean": (0, 0, 0), "std": (1, 1, 1)})
    assert wanted["crop_pct"] < 1
    for image, view in views_of_each_form(run, tmp_path):
        # timm rounds an odd margin to the even pixel, and transformers down.
        assert (
            min((view - transform(image).roll(n, (1, 2)))[:, 1:-1, 1:-1].abs().max() for n in SHIFTS)
            < 3 / 255
        )


def test_built_in_images_and_a_users_array_give_the_same_features(hub, tiny):
    run = bl.train(tiny, **SMALL, epochs=0, precision="fp32")
    images = load_data(run.config).test.images.numpy()
    torch.testing.assert_close(bl.embed(run, images).backbone, run.encode().h, atol=1e-4, rtol=1e-4)


def test_a_transformers_run_opens_and_resumes_from_its_own_files(tiny, tmp_path, monkeypatch):
    saved_model(tmp_path / "model", "ViT", *FAMILIES["ViT"][:3])
    monkeypatch.chdir(tmp_path)
    data = np.stack([scene(number) for number in range(20)]), np.arange(20) % 2
    config = tiny.replace(backbone="hf:model", image_size=64, cached_views=2)
    with pytest.raises(KeyboardInterrupt):
        bl.train(config, data=data, out="run", on_epoch=stop_after(1))
    shutil.rmtree("model")
    preprocessing.image_processor.cache_clear()
    preprocessing._measured.cache_clear()
    assert bl.train(config, data=data, out="run").finished
    monkeypatch.chdir(shutil.copytree("run", "elsewhere"))
    bl.evaluate(".")
    with monkeypatch.context() as patch:  # with its features in the cache, it needs no backbone
        patch.setattr(pretrained, "from_transformers", None)
        scores, (images, embedding) = bl.evaluate("."), embed_all(bl.load("."))
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "empty"))
    assert bl.evaluate(".")["knn_top1"] == scores["knn_top1"]
    torch.testing.assert_close(bl.load(".").encode(images.images).h, embedding.backbone, atol=0.05, rtol=0)


def test_a_model_with_missing_weights_or_random_features_is_refused(tiny, tmp_path, monkeypatch):
    model, _ = saved_model(tmp_path, "ViT", *FAMILIES["ViT"][:3])
    config = tiny.replace(backbone=f"hf:{tmp_path}", image_size=64)
    with monkeypatch.context() as patch, pytest.raises(bl.UserError, match="other features at each call"):
        patch.setattr(torch.nn.Dropout, "forward", lambda self, x: x + torch.randn_like(x))
        Encoder.of(config)
    model.save_pretrained(
        tmp_path, state_dict={k: v for k, v in model.state_dict().items() if "cls" not in k}
    )
    with pytest.raises(bl.UserError, match="lack the weights embeddings.cls_token"):
        Encoder.of(config)


@pytest.mark.parametrize("network", [torch.nn.Identity(), torch.nn.Flatten(0, 2)], ids=["map", "rows"])
def test_what_is_not_a_row_for_each_image_is_refused(tiny, network):
    with pytest.raises(bl.UserError, match=r"must give features \[N, D\]"):
        Pretrained(tiny, network, [0.0] * 3, [1.0] * 3)


def test_a_model_that_takes_patches_is_named(tiny, tmp_path):
    saved_model(tmp_path, "Siglip2Vision", TINY_VIT, "Siglip2", {})
    with pytest.raises(bl.UserError, match="choose a variant of fixed resolution"):
        Encoder.of(tiny.replace(backbone=f"hf:{tmp_path}", image_size=64))
