"""One rule joins images, features, labels and embeddings by their names."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from cases import NAMES, save, square

import bayesncl_lite as bl
from bayesncl_lite.cli import main
from bayesncl_lite.data.dataset import ReadingRules
from bayesncl_lite.legacy import OldRules
from bayesncl_lite.readers import load_data
from bayesncl_lite.system.formats import write_csv

CLASSES = np.random.default_rng(0).choice(NAMES, 30)
TABLE = pd.DataFrame({"file": [f"{n}.png" for n in range(30)], "label": CLASSES}).sort_values("file")
TABLE = TABLE.reset_index(drop=True)  # 0, 1, 10, 11, ... beside a counter
ONE_HOT = pd.get_dummies(TABLE.set_index("file").label, dtype=int)


def pictures(folder, place=lambda number: f"{number}.png"):
    """Returns the class of each by its name."""
    for number, label in enumerate(CLASSES):
        save(square(number, label), folder / place(number))
    return {place(number): label for number, label in enumerate(CLASSES)}


def labels_read(folder, table, **rules):
    return labels_of(load_data(bl.Config(data=folder, labels=table), ReadingRules(**rules)))


def labels_of(data):
    pairs = (pair for s in (data.train, data.test) for pair in zip(s.names, s.labels, strict=True))
    return {name: data.classes[label] for name, label in pairs if label >= 0}


WRITERS = {
    "counter.csv": TABLE.to_csv,
    "serial.csv": lambda path: TABLE.to_csv(path, index_label="id"),
    "from-one.csv": lambda path: TABLE.set_axis(range(1, 31)).to_csv(path, index_label="id"),
    "shuffled.parquet": TABLE.sample(frac=1, random_state=0).to_parquet,
    "lines.jsonl": lambda path: TABLE.assign(box=[[1, 2]] * 30).to_json(path, orient="records", lines=True),
    "two-that-agree.csv": lambda path: TABLE.assign(path="x/" + TABLE.file).to_csv(path),
    "one-hot.csv": ONE_HOT.to_csv,
    "one-hot-floats.csv": lambda path: ONE_HOT.astype(float).to_csv(path, sep=";", decimal=","),
    "one-hot.parquet": ONE_HOT.astype(bool).to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_gives_images_and_features_the_same_labels(tmp_path, name, capsys):
    truth = pictures(tmp_path / "images")
    WRITERS[name](table := tmp_path / name)
    assert labels_read(tmp_path / "images", table) == truth
    assert f"of {name}, joined to 30 images by its column file." in capsys.readouterr().err
    ONE_HOT[::-1].reset_index().to_csv(tmp_path / "features.csv")
    result = bl.audit(tmp_path / "features.csv", table)
    assert result.scores["consistency"] == 100 and result.dimensions.top_class.tolist() == NAMES
    assert "joined by the features' column file and the labels' column file" in result.account


@pytest.mark.parametrize(
    "columns",
    [{"id": range(30), "photo": TABLE.file.str[:-4]}, {"id": TABLE.file[::-1].tolist(), "photo": TABLE.file}],
    ids=["numbers", "text"],
)
def test_two_columns_that_disagree_are_both_named(tmp_path, refused, columns):
    pictures(tmp_path / "images")
    pd.DataFrame(columns | {"label": TABLE.label}).to_csv(table := tmp_path / "labels.csv", index=False)
    ONE_HOT.to_csv(tmp_path / "features.csv")
    for command in (
        ("train", "--data", tmp_path / "images", "--labels"),
        ("audit", tmp_path / "features.csv"),
    ):
        assert "column id and column photo each name the rows" in refused(*command, table)


@pytest.mark.parametrize("prefix", ["8f3a2b1c-{}", "/data/upload/1/8f3a-{}", "https://host/8f3a-{}?size=1"])
@pytest.mark.parametrize("repeats", [0, 1])
def test_serial_numbers_never_stand_in_for_file_names(tmp_path, refused, prefix, repeats):
    pictures(tmp_path / "images")
    table = pd.concat([TABLE, TABLE[:repeats]], ignore_index=True)
    table = pd.DataFrame(
        {"id": table.index + 1, "image": table.file.map(prefix.format), "label": table.label}
    )
    table.to_csv(path := tmp_path / "export.csv", index=False)
    assert "its column image has" in refused("train", "--data", tmp_path / "images", "--labels", path)
    ONE_HOT[1:].to_csv(tmp_path / "features.csv")
    assert "column image has 0 times" in refused("audit", tmp_path / "features.csv", path)


@pytest.mark.parametrize(
    "labels",
    [
        ["-1", "0", "007", "7", "3.0", "1e+05", "NA", "nan"],
        ["=1+1", "@x", 'a "b", c;d', "Total", "#N/A", "label", "two\nlines", "'tis"],
    ],
    ids=["numbers", "text"],
)
def test_an_exported_table_is_read_back_to_the_same_text(tmp_path, labels):
    stems = ["a.png", "a.jpg", "sub/a.png", "sub/deep/a.png", "=b.png", "-c.png", "sub/@d, e.png", "'=b.jpg"]
    names = list(pictures(tmp_path / "images", lambda n: stems[n] if n < 8 else f"{'sub/' * (n % 2)}{n}.png"))
    truth = {name: labels[n % 8] for n, name in enumerate(names) if n not in (1, 3, 7, 29)}
    with (tmp_path / "kinds.csv").open("wb") as file:
        write_csv(pd.DataFrame({"file": list(truth), "label": list(truth.values())}), file)
    assert labels_read(tmp_path / "images", tmp_path / "kinds.csv") == truth


@pytest.mark.parametrize("release", ["81dfd93", "5d6e71b"])
def test_a_stored_run_keeps_the_labels_of_its_release(tmp_path, release):
    in_folders = pictures(tmp_path / "images", lambda n: f"{CLASSES[n]}/{n}.png" if n else "0.png")
    TABLE.assign(label=TABLE.label.mask(TABLE.file == "5.png", "grey")).to_csv(
        tmp_path / "l.csv", index=False
    )
    settings = {"data": str(tmp_path / "images"), "labels": str(tmp_path / "l.csv")}
    settings |= {"neighbours": 0} if release == "5d6e71b" else {}
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 1, "levels": None, "config": settings}))
    corrected = {f"{CLASSES[5]}/5.png": "grey"} if release == "5d6e71b" else {}
    assert labels_of(bl.load(tmp_path).data) == in_folders | corrected


def test_a_stored_run_that_joined_on_ids_still_opens(tmp_path):
    pictures(tmp_path)
    TABLE.assign(file="x-" + TABLE.file).to_csv(tmp_path / "l.csv", index_label="id")
    by_id = {f"{n}.png": label for n, label in enumerate(TABLE.label)}
    assert labels_read(tmp_path, tmp_path / "l.csv", old=OldRules(False, False)) == by_id


def test_file_names_without_a_suffix_decide_too(tmp_path, refused):
    pictures(tmp_path)
    TABLE.assign(file="8f3a-" + TABLE.file.str[:-4]).to_csv(tmp_path / "l.csv", index_label="id")
    assert "its column file has '8f3a-0'" in refused("train", "--data", tmp_path, "--labels", "l.csv")


def test_a_label_in_another_spelling_is_pointed_out(tmp_path):
    pictures(tmp_path)
    TABLE.assign(label=["Red.", *TABLE.label[1:]]).to_csv(tmp_path / "l.csv")
    with pytest.warns(UserWarning, match="'Red.' and 'red' are counted as different"):
        assert labels_read(tmp_path, tmp_path / "l.csv")["0.png"] == "Red."


def test_an_id_that_is_missing_is_not_made_up_by_position(tmp_path):
    ONE_HOT.set_axis(range(1, 31)).to_csv(tmp_path / "features.csv", index_label="id")
    TABLE.label.set_axis([*range(1, 9), *range(10, 32)]).to_csv(tmp_path / "labels.csv", index_label="id")
    with pytest.raises(bl.UserError, match="is '9', which the labels' column id has 0 times"):
        bl.audit(tmp_path / "features.csv", tmp_path / "labels.csv")


def test_a_one_hot_class_may_be_called_y(tmp_path):
    truth = pictures(tmp_path)
    ONE_HOT.set_axis(list("xyz"), axis=1).to_csv(tmp_path / "l.csv")
    assert labels_read(tmp_path, tmp_path / "l.csv") == {k: "xyz"[NAMES.index(v)] for k, v in truth.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE_HOT.to_csv().replace("0.png,0,0,1", "0.png,1,0,1", 1), "line 2: a one-hot row"),
        (ONE_HOT.to_csv().replace("0.png,0,0,1", "0.png,0,0,NaN", 1), "line 2: a one-hot row"),
        (ONE_HOT.assign(red=None).to_csv(), "column red has no values"),
        (TABLE.file.to_csv(), "labels that do not all differ"),
    ],
    ids=range(4),
)
def test_a_faulty_table_is_refused(tmp_path, refused, text, message):
    pictures(tmp_path)
    (tmp_path / "l.csv").write_text(text)
    assert message in refused("train", "--data", tmp_path, "--labels", "l.csv")


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_one_hot_columns_may_be_numbered(tmp_path, header, classes):
    numbers = {name: str(n % classes) for n, name in enumerate(pictures(tmp_path))}
    pd.get_dummies(pd.Series(numbers), dtype=int).to_csv(tmp_path / "l.csv", header=header)
    assert labels_read(tmp_path, tmp_path / "l.csv") == numbers


@pytest.mark.parametrize(
    "place",
    [
        lambda n: f"part_{n % 2}/{n}.png",
        lambda n: f"train/part_{n % 2}/{n}.png" if n < 20 else f"val/{n}.png",
        lambda n: f"train/part_{n % 2}/{n}.png" if n < 20 else f"val/part_0/{n}.png",
    ],
    ids=["parts", "parts in train", "parts in both"],
)
def test_a_table_outranks_folders(tmp_path, place, capsys):
    truth = pictures(tmp_path, place)
    TABLE[1:].to_csv(tmp_path / "labels.csv")
    del truth[place(0)]  # which is unlabelled, and not of the class part_0
    assert labels_read(tmp_path, tmp_path / "labels.csv") == truth
    assert f"1 rows of {tmp_path} have no label" in capsys.readouterr().err


def test_a_table_may_correct_class_folders_or_label_the_split_that_has_none(tmp_path):
    truth = pictures(tmp_path, lambda n: f"train/{CLASSES[n]}/{n}.png" if n < 20 else f"val/{n - 20}.png")
    rows = {f"{n - 20}.png": CLASSES[n] for n in range(20, 30)}  # train has these names too
    rows |= {f"{n}.png": CLASSES[n] for n in (10, 11)} | {"12.png": "grey"}
    pd.Series(rows, name="label").to_csv(tmp_path / "labels.csv", index_label="file")
    assert labels_read(tmp_path, tmp_path / "labels.csv") == truth | {f"train/{CLASSES[12]}/12.png": "grey"}


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
def test_each_split_may_have_its_own_table(tmp_path, tiny_flags, refused, name):
    root = tmp_path / "images"
    truth = pictures(root, lambda n: f"train/{n}.png" if n < 20 else f"test/{n - 20}.png")
    for split, labels in (("train", CLASSES[:20]), ("test", CLASSES[20:])):
        table = pd.DataFrame({"file_name": [f"{n}.png" for n in range(len(labels))], "label": labels})
        table.to_csv(root / split / "metadata.csv", index=False)
        table.to_json(root / split / "metadata.jsonl", orient="records", lines=True)
    command = ["train", *tiny_flags, "--epochs", "0", "--no-evaluate", "--data", str(root), "--labels"]
    assert main([*command, name, "--out", str(tmp_path / "run")]) == 0
    run = bl.load(tmp_path / "run")
    assert labels_read(root, run.config.labels) == truth and len(run.data.test) == 10
    said = refused(*command, f"train/{name}")
    assert "names both train/0.png and test/0.png" in said and "--data" in said and f"--labels {name}" in said


def top_classes(page, truth):
    """The classes among each feature's pictures, on its card or in its row."""
    parts = re.split("<tr|<article|<section", page.read_text().partition("</main>")[0])
    rows = {frozenset(truth[name] for name in re.findall(r"\d+\.png", part)) for part in parts}
    return sorted(sorted(row) for row in rows if row)


@pytest.mark.parametrize("form", ["frame", "labels", "files.npz", "paths.pt"])
def test_names_reach_the_report_and_the_embeddings(tmp_path, form):
    truth, features = pictures(tmp_path / "images"), ONE_HOT[::-1]
    labels = TABLE.set_index("file").label[::-1]
    np.savez(tmp_path / "files.npz", features=features, y=list(labels), files=list(features.index))
    saved = {
        "features": torch.tensor(features.values.copy()),
        "y": list(labels),
        "where": list(features.index),
    }
    torch.save(saved, tmp_path / "paths.pt")
    given = {"frame": (features, list(labels)), "labels": (features.values, labels)}
    result = bl.audit(
        *given.get(form, [tmp_path / form] * 2), embeddings=ONE_HOT.sample(frac=1, random_state=0)
    )
    assert result.scores["monosemanticity"] == pytest.approx(1)
    page = bl.report(result, tmp_path / "report.html", images=tmp_path / "images")
    assert top_classes(page, truth) == [[name] for name in NAMES] and "file names" in page.read_text()


def test_a_frame_without_names_takes_a_folders_images_in_order(tmp_path):
    truth = pictures(tmp_path / "images")
    result = bl.audit(ONE_HOT.reset_index(drop=True), TABLE.label)
    page = bl.report(result, tmp_path / "report.html", images=tmp_path / "images")
    assert top_classes(page, truth) == [[name] for name in NAMES]


def test_pickled_names_stop_a_join_and_nothing_else(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=ONE_HOT, y=list(TABLE.label), files=TABLE.file.to_numpy(object))
    TABLE[::-1].to_csv(tmp_path / "labels.csv")
    assert bl.audit(path, path).scores["consistency"] == 100
    with pytest.raises(bl.UserError, match="array files is 'a Python object, never unpickled'"):
        bl.audit(path, tmp_path / "labels.csv")
