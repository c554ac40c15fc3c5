"""`audit` with a density, several models, embeddings, and Parquet and .pt files."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import torch

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.scoring.monosemanticity import chance_level, monosemanticity

LABELS = torch.arange(60) % 3
NAMES = [("cat", "=dog", "007")[label] for label in LABELS]
FILES = [f"{row * 7 % 60}.png" for row in range(60)]
_generator = torch.Generator().manual_seed(1)
EMBEDDINGS = torch.eye(3, 5)[LABELS] + 0.3 * torch.rand(60, 5, generator=_generator)
FEATURES = (torch.eye(3, 4)[LABELS] + 0.4 * torch.randn(60, 4, generator=_generator)).relu()
COLUMNS = pd.DataFrame(FEATURES.numpy()).add_prefix("f")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("all.npz", features=FEATURES, labels=NAMES, embeddings=EMBEDDINGS)


def by_loop(column, embeddings):
    a = (column - column.min()) / (column.max() - column.min())
    pairs = list(itertools.combinations(range(len(a)), 2))
    cosines = [torch.cosine_similarity(embeddings[i], embeddings[j], dim=0) for i, j in pairs]
    weights = [a[i] * a[j] for i, j in pairs]
    return float(sum(w * c for w, c in zip(weights, cosines, strict=True)) / sum(weights))


def test_monosemanticity_equals_the_loop_over_pairs(monkeypatch):
    monkeypatch.setattr("bayesncl_lite.scoring.monosemanticity.CHUNK", 7)
    features, embeddings = torch.randn(20, 5), torch.randn(20, 4) + 0.5
    features[:, 1], features[:, 3], features[:, 4] = features[:, 1].relu(), torch.eye(20)[0], 2.0
    embeddings[5] = 0
    found = monosemanticity(features, embeddings)
    assert found[:3].tolist() == pytest.approx([by_loop(x, embeddings) for x in features.T[:3]], abs=1e-5)
    assert found[3:].isnan().all()


def test_its_chance_level_is_what_shuffling_gives():
    shuffled = torch.stack([monosemanticity(FEATURES[torch.randperm(60)], EMBEDDINGS) for _ in range(300)])
    assert shuffled.mean().item() == pytest.approx(chance_level(EMBEDDINGS), abs=0.003)
    assert (monosemanticity(FEATURES, EMBEDDINGS)[:3] > chance_level(EMBEDDINGS) + 0.1).all()


def test_embeddings_need_no_labels(capsys):
    assert main(["audit", "all.npz", "--embeddings", "all.npz", "--json"]) == 0
    found, labelled = json.loads(capsys.readouterr().out), bl.audit(FEATURES, NAMES, embeddings=EMBEDDINGS)
    assert found == pytest.approx({name: labelled.scores[name] for name in found})
    assert found["monosemanticity"] == pytest.approx(monosemanticity(FEATURES, EMBEDDINGS).mean().item())
    assert main(["audit", "all.npz", "--embeddings", "all.npz"]) == 0


def test_a_density_keeps_the_largest_entries():
    unit = torch.nn.functional.normalize(FEATURES)
    found = bl.audit(FEATURES, NAMES, density=0.25).scores
    assert found == pytest.approx(bl.audit(unit * (unit > unit.quantile(0.75)), NAMES).scores, nan_ok=True)
    assert found["density"] == 0.25 and found["consistency"] > bl.audit(FEATURES, NAMES).scores["consistency"]
    with pytest.warns(UserWarning, match="sparser"):
        bl.audit(FEATURES, NAMES, density=0.99)


def test_several_models_stand_side_by_side(capsys):
    np.save("=noise.npy", noise := torch.rand(60, 9))
    command = ["audit", "all.npz", "--density", "0.2", "=noise.npy", "all.npz", "--out", "d.csv"]
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    both = bl.audit({"all.npz": FEATURES, "=noise.npy": noise}, NAMES, density=0.2)
    for name, each in both.items():
        assert found[f"{name}.consistency"] == pytest.approx(each.scores["consistency"])
    assert pd.read_csv("d.csv").model.tolist() == ["all.npz"] * 4 + ["'=noise.npy"] * 9
    assert main(command) == 0 and both.table().to_string() in capsys.readouterr().out


WRITERS = {
    "columns.parquet": COLUMNS.assign(label=NAMES, id=range(60)).to_parquet,
    "indexed.parquet": COLUMNS.assign(animal=pd.Categorical(NAMES)).set_axis(FILES).to_parquet,
    "lists.parquet": pd.DataFrame(
        {"file": FILES, "e": FEATURES.tolist(), "width": 32, "y": NAMES}
    ).to_parquet,
    "dict.pt": lambda path: torch.save(
        {"features": FEATURES.clone().requires_grad_(), "labels": NAMES}, path
    ),
    "tuple.pth": lambda path: torch.save((FEATURES.to_sparse(), LABELS), path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_gives_the_arrays_result(name):
    WRITERS[name](name)
    found = bl.audit(name, name + ":animal" * ("indexed" in name))
    assert torch.equal(found.features, FEATURES)
    assert found.scores == pytest.approx(bl.audit(FEATURES, NAMES).scores, nan_ok=True)
    assert set(found.class_counts.index) == ({"0", "1", "2"} if "tuple" in name else set(NAMES))


def test_numbered_labels_in_the_same_parquet_file_are_no_feature():
    COLUMNS.assign(animal=LABELS.numpy()).to_parquet("f.parquet")
    assert torch.equal(bl.audit("f.parquet", "f.parquet:animal").features, FEATURES)


def test_mistakes_are_named(refused, tmp_path):
    COLUMNS.assign(file=FILES).to_parquet("f.parquet")
    pd.DataFrame({"file": FILES, "label": NAMES})[1:].to_parquet("fewer.parquet")
    pd.DataFrame({"label": [None, *NAMES[1:]]}).to_parquet("gap.parquet")
    pd.DataFrame({"e": [[1.0], [1.0, 2.0]]}).to_parquet("ragged.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "f.parquet").read_bytes()[:200])
    torch.save(torch.nn.Linear(2, 2), "module.pt")
    np.save("short.npy", EMBEDDINGS[1:])
    for arguments, said in {
        "f.parquet fewer.parquet": "different rows",
        "f.parquet gap.parquet": "missing",
        "f.parquet f.parquet": "name rows and not classes",
        "ragged.parquet all.npz": "row 1 (counted from 0) is shaped [2]",
        "cut.parquet all.npz": "truncated",
        "module.pt all.npz": "never unpickled",
        "all.npz": "needs labels",
        "all.npz all.npz --embeddings short.npy": "59 embeddings",
        "all.npz short.npy all.npz": "short.npy: ",
        "all.npz all.npz --density 5": "density is a share",
        "all.npz all.npz --report r.html": "go together",
        "all.npz all.npz --out f.parquet": "would replace",
        "all.npz all.npz --densty 1": "unrecognized",
    }.items():
        assert said in refused("audit", *arguments.split()), arguments
