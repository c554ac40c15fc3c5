"""`audit` scores the right columns against the right rows, or refuses."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import ROOT

import bayesncl_lite as bl
from bayesncl_lite.cli import main

CASES = ROOT / "tests/data/cases"
FEATURES, LABELS = (pd.read_csv(CASES / f"{name}.csv") for name in ("features", "labels"))
NUMBERS = FEATURES.drop(columns="file")
CLASSES = LABELS.label.factorize()[0]


def audit(folder, features, labels):
    for name, table in (("f.csv", features), ("l.csv", labels)):
        table.to_csv(folder / name, index=False)
    return bl.audit(folder / "f.csv", folder / "l.csv")


def assert_perfect(result):
    assert (result.scores["dimensions"], result.scores["consistency"]) == (3, 100)


def test_the_output_says_what_was_read(capsys):
    arguments = ["audit", str(CASES / "features.csv"), str(CASES / "labels.csv")]
    said = (
        "Features: 3 columns (f0, f1, f2). Labels: column label. "
        "Rows were joined by the features' column file and the labels' column file."
    )
    assert main(arguments) == 0 and said in capsys.readouterr().out
    assert main([*arguments, "--json"]) == 0 and said in capsys.readouterr().err
    assert said in repr(bl.audit(*arguments[1:]))


@pytest.mark.parametrize("path", sorted(CASES.glob("labels-shuffled-*.csv")), ids=lambda path: path.stem)
def test_rows_in_another_order_are_joined_by_name(path, tmp_path):
    assert_perfect(bl.audit(CASES / "features.csv", path))
    assert_perfect(audit(tmp_path, FEATURES[7:], pd.read_csv(path)))
    with pytest.raises(bl.UserError, match="'im00.jpg', which the labels' column file has 0 times"):
        audit(tmp_path, FEATURES, pd.read_csv(path).sort_values("file")[1:])


def test_names_that_differ_only_in_their_folders_are_different(tmp_path):
    names = [f"{row % 2}/{row // 2}.jpg" for row in range(len(LABELS))]
    assert_perfect(audit(tmp_path, FEATURES.assign(file=names), LABELS.assign(file=names)[::-1]))
    with pytest.raises(bl.UserError, match="'0.jpg', which .* has 2 times"):
        audit(tmp_path, FEATURES.assign(file=[name[2:] for name in names]), LABELS.assign(file=names)[::-1])


def test_file_names_join_ids_but_not_places(tmp_path):
    numbered = FEATURES.assign(file=[f"{row}.png" for row in range(1, 61)]).sort_values("file")
    assert_perfect(audit(tmp_path, numbered, LABELS[["label"]].assign(id=range(1, 61))))
    with pytest.raises(bl.UserError, match="different orders"):  # either reading may be meant
        audit(tmp_path, numbered, LABELS[["label"]].assign(index=range(1, 61)))


def test_several_models_must_agree_with_each_other(tmp_path):
    table = pd.DataFrame({"id": FEATURES.file, "features": NUMBERS.values.tolist()})
    table.to_parquet(tmp_path / "a.parquet"), table[::-1].to_parquet(tmp_path / "b.parquet")
    np.save(tmp_path / "labels.npy", CLASSES)
    models = {name: tmp_path / f"{name}.parquet" for name in "ab"}
    for each in bl.audit(models, CASES / "labels.csv").values():
        assert_perfect(each)
    with pytest.raises(bl.UserError, match="b: .*'im59.jpg'.*'im00.jpg'"):
        bl.audit(models, tmp_path / "labels.npy")


def test_parquet_passes_over_no_list_and_takes_no_label_for_a_feature(tmp_path):
    path, lists = tmp_path / "f.parquet", [None, *NUMBERS.values.tolist()[1:]]
    NUMBERS.assign(fine_label=CLASSES, coarse_label=CLASSES // 2).to_parquet(path)
    assert_perfect(bl.audit(path, f"{path}:fine_label"))
    pd.DataFrame({"features": lists, "width": 1.5, "label": CLASSES}).to_parquet(path)
    with pytest.raises(bl.UserError, match="column features .* row 0 .* is missing"):
        bl.audit(path, path)


def test_sparse_features_are_read(tmp_path):
    np.save(labels := tmp_path / "labels.npy", CLASSES)
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csr_array(NUMBERS.values))
    assert_perfect(bl.audit(tmp_path / "sparse.npz", labels))
    np.savez(tmp_path / "top.npz", top_indices=CLASSES[:, None] + [0, 3], top_acts=np.ones((60, 2)))
    for pick in ("", ":top_acts"):
        scores = bl.audit(f"{tmp_path}/top.npz{pick}", labels).scores
        assert (scores["dimensions"], scores["consistency"]) == (6, 100)


def test_rows_without_a_label_are_not_scored():
    with pytest.warns(UserWarning, match="20 rows of the features have no label"):
        assert_perfect(result := bl.audit(NUMBERS, np.where(np.arange(60) < 20, -1, CLASSES)))
    assert result.scores["images"] == 40 and bl.audit(NUMBERS, CLASSES % 2 * 2 - 1).scores["classes"] == 2


@pytest.mark.parametrize(("name", "column"), [("features-id-last", "id"), ("features-imageid", "ImageID")])
def test_an_id_is_no_feature_wherever_it_stands(name, column, tmp_path, refused):
    assert f"column {column}" in refused("audit", CASES / f"{name}.csv", CASES / "labels.csv")
    table = pd.read_csv(CASES / f"{name}.csv")
    assert_perfect(audit(tmp_path, table, LABELS[["label"]]))
    assert_perfect(audit(tmp_path, table, LABELS[["label"]].assign(sample=table[column])))
    for spelling in (int, float):
        unnamed = table.astype({column: spelling}).rename(columns={column: "sample"})[::-1]
        with pytest.raises(bl.UserError, match="column sample holds distinct whole numbers"):
            audit(tmp_path, unnamed, LABELS[["label"]])


@pytest.mark.parametrize(("name", "pick"), [("noise-with-y", ""), ("noise-with-digit", ":digit")])
def test_the_column_of_labels_is_no_feature(name, pick, tmp_path):
    path, copy = CASES / f"{name}.csv", tmp_path / "copy.csv"
    copy.write_bytes(path.read_bytes())
    for labels in (path, copy):
        scores = bl.audit(str(path), f"{labels}{pick}").scores
        assert (scores["dimensions"], scores["selective"]) == (4, 0)


def test_a_feature_called_y_stays_a_feature(tmp_path):
    assert_perfect(audit(tmp_path, NUMBERS.set_axis(list("xyz"), axis=1), pd.DataFrame({"y": CLASSES})))


@pytest.mark.parametrize("mark", ["NA", "#DIV/0!", "#NAME?", "#N/A", "null", "-", "?", "<NA>"])
def test_a_missing_class_number_is_named_by_its_line(tmp_path, mark, refused):
    (tmp_path / "l.csv").write_text((CASES / "labels-missing.csv").read_text().replace("NA", mark))
    assert "line 9: the label is missing" in refused("audit", CASES / "features.csv", tmp_path / "l.csv")


def test_na_may_be_a_class_among_names(tmp_path):
    assert_perfect(audit(tmp_path, FEATURES, LABELS.assign(label=np.array(["NA", "EU", "none"])[CLASSES])))


def test_an_embedding_and_a_data_frame_are_held_to_the_same_rule(tmp_path):
    np.savez(tmp_path / "e.npz", features=NUMBERS, names=FEATURES.file.to_numpy(str))
    assert_perfect(bl.audit(tmp_path / "e.npz", CASES / "labels.csv"))
    assert_perfect(bl.audit(tmp_path / "e.npz", CASES / "labels-shuffled-no-suffix.csv"))
    assert_perfect(bl.audit(NUMBERS.set_axis(FEATURES.file), LABELS.set_index("file").label[::-1]))
    assert_perfect(bl.audit(NUMBERS[::-1], LABELS.label[::-1]))
    for features, labels, message in (
        (NUMBERS, LABELS.label[::-1], "different orders"),
        (NUMBERS.assign(ImageID=7), CLASSES, "column ImageID"),
        ((table := NUMBERS.assign(digit=CLASSES)), table.digit, "column digit"),
    ):
        with pytest.raises(bl.UserError, match=message):
            bl.audit(features, labels)
