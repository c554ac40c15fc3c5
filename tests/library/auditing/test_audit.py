"""`audit`, on arrays and on files as scripts and spreadsheets save them."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from scipy.stats import fisher_exact

import bayesncl_lite as bl
from bayesncl_lite.auditing.inputs import gather
from bayesncl_lite.cli import main
from bayesncl_lite.scoring.controls import consistency_controls

RANDOM = np.random.default_rng(0)
LABELS = np.arange(60) % 3
NAMES = np.array(["bird", "café", "dog"])[LABELS]
FEATURES = (
    (RANDOM.normal(size=(60, 4)) + 2 * np.eye(4)[LABELS] + [-0.5, -0.5, -0.5, 2])
    .clip(0)
    .round(4)
    .astype(np.float32)
)
FRAME = pd.DataFrame(FEATURES, columns=list("abcd"))
CLEAN, BARE = FRAME.to_csv(index=False), FRAME.to_csv(index=False, header=False)
ONE_A_LINE = "\n".join(NAMES) + "\n"


def write(folder, features=CLEAN, labels=ONE_A_LINE):
    paths = folder / "features.csv", folder / "labels.csv"
    for path, content in zip(paths, (features, labels), strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return paths


def test_scores_are_the_papers_metrics_and_their_controls():
    result = bl.audit(FEATURES, NAMES)
    for expected in (bl.metrics.interpretability(FEATURES, LABELS), consistency_controls(FEATURES, LABELS)):
        assert {name: result.scores[name] for name in vars(expected)} == pytest.approx(vars(expected))
    assert result.dimensions.top_class[:3].tolist() == ["bird", "café", "dog"]
    assert result.dimensions.support.tolist() == (FEATURES > 0).sum(axis=0).tolist()
    assert result.scores["entropy_sum"] < result.scores["entropy_sum_shuffled"] < math.log(3)
    assert f"{result.scores['consistency']:.1f}%" in result.sentence


def test_planted_dimensions_are_found_and_lucky_ones_are_not():
    labels = np.arange(1000) % 10
    features = np.hstack([np.eye(10)[labels][:, :3], RANDOM.random((1000, 300)) < 0.003])
    result = bl.audit(features, labels)
    assert result.dimensions.selective.to_numpy().nonzero()[0].tolist() == [0, 1, 2]
    assert result.scores["consistency"] > 45 and abs(result.scores["consistency_excess"]) < 5
    assert result.scores["consistency_held_out"] < 15
    assert "3 favour a class" in result.sentence and "fewer than ten images" in result.sentence


def test_a_classs_best_feature_fires_on_it():
    labels = np.array([0] * 6 + [1] + [2] * 4)  # class 1 has one image, and nothing fires on class 2
    features = np.array([[1, 0, 0]] * 6 + [[0, 0, 1]] + [[0, 0, 0]] * 4)
    assert bl.audit(features, labels).classes.dimension.tolist() == [0, 2, pd.NA]


def test_p_value_is_fishers_test_times_the_number_of_classes():
    table = pd.crosstab(FEATURES[:, 0] > 0, LABELS == 0)
    expected = 3 * fisher_exact(table, alternative="greater").pvalue
    assert expected < 1 and bl.audit(FEATURES, LABELS).dimensions.p_value[0] == pytest.approx(expected)


def test_dense_features_are_called_out():
    assert "rectify" in bl.audit(RANDOM.normal(size=(60, 4)), LABELS).sentence
    assert "rectify" not in bl.audit(FEATURES, LABELS).sentence


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (torch.tensor(FEATURES, requires_grad=True), torch.tensor(LABELS)),
        (torch.tensor(FEATURES).to_sparse(), list(NAMES)),
        (FRAME, pd.Series(NAMES, dtype="category")),
        (FEATURES.astype(">f8"), LABELS * 10**9 - 5),
        (FEATURES.tolist(), np.eye(3)[LABELS]),
        (FEATURES[::-1].copy()[::-1], LABELS[:, None].astype(float)),
    ],
)
def test_any_kind_of_array_gives_the_same_scores(features, labels):
    assert bl.audit(features, labels).scores == pytest.approx(bl.audit(FEATURES, LABELS).scores)


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (FEATURES, LABELS[:50], "60 rows of features but 50 labels"),
        (np.where(np.eye(60, 4, -7), np.nan, FEATURES), LABELS, "NaN or infinity, first at row 7, column 0"),
        (FEATURES, ["cat"] * 60, "only one class, 'cat'"),
        (0 * FEATURES, LABELS, "all zero"),
        (FEATURES, [*NAMES[:-1], None], "row 59 .* missing"),
        (FEATURES, LABELS + 0.5, "class numbers or names"),
        (FEATURES, np.arange(60), "all 60 labels differ"),
        (FEATURES[:, 0], LABELS, r"shaped \[N, K\]"),
        (NAMES[:, None], LABELS, "real numbers"),
    ],
)
def test_bad_arrays_are_refused(features, labels, message):
    with pytest.raises(bl.UserError, match=message):
        bl.audit(features, labels)


def test_binary_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("f.npy", FEATURES)
    np.save("l.npy", NAMES)
    np.savez_compressed("both.npz", features=FEATURES, labels=LABELS, other=FEATURES)
    halves = {"layer.3": torch.tensor(FEATURES).bfloat16(), "y": torch.tensor(LABELS)}
    safetensors.torch.save_file(halves, "t.safetensors")
    expected = bl.audit(FEATURES, LABELS).scores
    assert bl.audit("f.npy", "l.npy").scores == expected == bl.audit("both.npz", "both.npz").scores
    assert bl.audit("t.safetensors:layer.3", "t.safetensors").scores == pytest.approx(expected, abs=0.01)
    assert bl.audit("t.safetensors", "l.npy").scores == pytest.approx(expected, abs=0.01)
    safetensors.torch.save_file(halves | {"layer.4": torch.tensor(FEATURES)}, "t.safetensors")
    with pytest.raises(bl.UserError, match="choose one as t.safetensors:NAME"):
        bl.audit("t.safetensors", "l.npy")


def test_pickles_and_damaged_files_are_refused(tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    np.save("f.npy", FEATURES)
    np.save("objects.npy", NAMES.astype(object))
    np.savez("objects.npz", labels=NAMES.astype(object))
    torch.save(np.array(LABELS), "labels.pt")
    Path("labels.pkl").touch()
    for name in ("objects.npy", "objects.npz"):
        assert "never unpickled" in refused("audit", "f.npy", name)
    assert "never unpickled" in refused("audit", "f.npy", "labels.pt")
    assert "pickles are never read" in refused("audit", "f.npy", "labels.pkl")
    for name in ("cut.npy", "cut.safetensors"):
        (tmp_path / name).write_bytes((tmp_path / "f.npy").read_bytes()[:200])
        assert "truncated" in refused("audit", name, "f.npy")
    assert "does not exist" in refused("audit", "missing.npy", "f.npy")


SPREADSHEETS = {
    "no header": BARE,
    "BOM and CRLF": "\ufeff" + BARE.replace("\n", "\r\n"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "decimal commas, no header": FRAME.to_csv(index=False, header=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "declared delimiter": "sep=;\n" + CLEAN.replace(",", ";"),
    "index": FRAME.to_csv(),
    "index, no header": FRAME.to_csv(header=False),
    "shuffled index": FRAME.set_axis(RANDOM.permutation(60)).to_csv(),
    "row names from R": FRAME.set_axis([f"r{n}" for n in range(60)]).to_csv(index_label=False),
    "numbered header": pd.DataFrame(FEATURES).to_csv(index=False),
    "numbered header and index": pd.DataFrame(FEATURES).to_csv(),
    "title": "Layer 3, exported on Monday\n\n" + CLEAN,
    "padded title, no header": "Layer 3,,,\n,,,\n" + BARE,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + ",,,\n",
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "savetxt": "# a b c d\n" + BARE.replace(",", "  "),
    "with the labels": FRAME.assign(label=LABELS).to_csv(index=False),
}


def read_pair(features, labels):
    found = gather(features, labels, None)
    return found.features.numpy(), np.array(found.classes)[found.labels]


@pytest.mark.parametrize("form", SPREADSHEETS)
def test_features_as_spreadsheets_save_them(tmp_path, form):
    features, labels, *_ = read_pair(*write(tmp_path, SPREADSHEETS[form]))
    assert np.array_equal(features, FEATURES) and np.array_equal(labels, NAMES)


LABEL_FILES = {
    "header": "label\n" + ONE_A_LINE,
    "title and header": "My labels\n\nClass\r\n" + ONE_A_LINE,
    "Windows-1252": ONE_A_LINE.encode("cp1252"),
    "pandas": pd.Series(NAMES).to_csv(),
    "pandas, no index": pd.Series(NAMES).to_csv(index=False),
    "index, no header": pd.Series(NAMES).to_csv(header=False, sep=";"),
    "file names": pd.DataFrame({"file": [f"{n}.png" for n in range(60)], "animal": NAMES}).to_csv(
        index=False
    ),
    "among features": FRAME.assign(label=NAMES).to_csv(),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels_as_spreadsheets_save_them(tmp_path, form):
    assert np.array_equal(read_pair(*write(tmp_path, labels=LABEL_FILES[form]))[1], NAMES)


def test_headers_that_could_be_labels(tmp_path):
    with pytest.warns(UserWarning, match="took 'animal' for a header"):
        assert np.array_equal(read_pair(*write(tmp_path, labels="animal\n" + ONE_A_LINE))[1], NAMES)
    digits = pd.Series(LABELS).to_csv(index=False)
    assert read_pair(*write(tmp_path, SPREADSHEETS["numbered header"], digits))[1].tolist() == [
        *map(str, LABELS)
    ]
    with pytest.raises(bl.UserError, match="60 rows of features but 61 labels .* is a header"):
        read_pair(*write(tmp_path, labels=digits))


def test_notes_are_left_out_and_class_numbers_may_be_floats(tmp_path):
    floats = "".join(f"{label:.18e}\n" for label in LABELS)
    with pytest.warns(UserWarning, match="column 5 holds text"):
        features, labels, *_ = read_pair(
            *write(tmp_path, FRAME.assign(note="checked").to_csv(index=False), floats)
        )
    assert np.array_equal(features, FEATURES) and labels.tolist() == [*map(str, LABELS)]


@pytest.mark.filterwarnings("ignore:.*holds text, and is left out")
@pytest.mark.parametrize("row", [0, 59, 299])
@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(sep=";", decimal=","),
        lambda table: table.to_csv(index=False, header=False),
        lambda table: table.rename(columns={"note": "", "by": ""}).to_csv(index=False),
        lambda table: table.rename(columns=dict(zip("abcd", range(4), strict=True))).to_csv(index=False),
    ],
    ids=["plain", "index", "no header", "notes without a heading", "numbered"],
)
def test_last_columns_may_be_mostly_empty(tmp_path, form, row):
    features = pd.concat([FRAME] * 5, ignore_index=True)
    labels = pd.DataFrame({"file": [f"{n}.png" for n in range(300)], "label": [*NAMES] * 5})
    one_hot = labels[["file"]].join(pd.get_dummies(labels.label, dtype=int))
    notes = pd.DataFrame({"note": {row: "blurry"}, "by": {7: "Ann"}}).reindex(range(300))
    for table in (labels, one_hot) if "bird" in form(one_hot) else (labels,):
        found = read_pair(*write(tmp_path, form(features.join(notes)), form(table.join(notes))))
        assert np.array_equal(found[0], features) and np.array_equal(found[1], labels.label)


def test_a_mostly_empty_column_of_features_or_labels_is_no_note(tmp_path):
    with pytest.raises(bl.UserError, match="line 3: column 5 has no value"):
        read_pair(*write(tmp_path, FRAME.assign(e=pd.Series({0: 0.5})).to_csv(index=False)))
    with pytest.raises(bl.UserError, match="line 2: column 1 has no value"):
        read_pair(*write(tmp_path, FRAME.assign(a=pd.Series({40: 0.5, 41: 0.5})).to_csv(index=False)))
    with pytest.raises(bl.UserError, match="line 4: the label is missing"):
        read_pair(*write(tmp_path, labels=pd.Series(NAMES[:2], name="label").reindex(range(60)).to_csv()))


def test_nearly_equal_labels_are_pointed_out():
    with pytest.warns(UserWarning, match="'Dog.' and 'dog' are counted as different"):
        assert bl.audit(FEATURES, ["Dog.", *NAMES[1:]]).scores["classes"] == 4


def test_thousands_are_read_once_the_decimal_mark_is_known(tmp_path):
    for text in ("1.234;0,5\n2;1.234,5\n", '"1,234",0.5\n2,"1,234.5"\n', "1 234;0,5\n2;1\u00a0234,5\n"):
        assert read_pair(*write(tmp_path, text, "a\nb\n"))[0].tolist() == [[1234, 0.5], [2, 1234.5]]


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ("1,234;5\n2,500;7\n", "a\nb\n", "line 1: 1,234 may be 1234 or 1.234"),
        ("0,5;1\n0.25;2\n", "a\nb\n", "line 2: column 1 has 0.25, but earlier numbers use ','"),
        ("0,05,1,5\n0,5,1,25\n", "a\nb\n", "cut at a decimal comma"),
        (FRAME.set_axis(RANDOM.permutation(60)).to_csv(header=False), ONE_A_LINE, "row numbers or a feature"),
        (CLEAN + "1,,2,3\n", ONE_A_LINE, "line 62: column 2 has no value"),
        (CLEAN + "1,NaN,2,3\n", ONE_A_LINE, "line 62: column 2 has NaN"),
        (CLEAN + "Total,1,2,3\n", ONE_A_LINE, "line 62: this is a row of totals"),
        (CLEAN + ",".join(map(str, FEATURES.sum(axis=0))), ONE_A_LINE, "line 62: this is a row of totals"),
        (
            CLEAN,
            pd.DataFrame({"id": range(60), "label": NAMES}).to_csv(index=False) + "Total,60",
            "row of totals",
        ),
        (CLEAN, (FRAME + 0.125).to_csv(), "has no column of labels"),
        (CLEAN + "1,2,3,4,5\n", ONE_A_LINE, "line 62: 5 cells, where most lines have 4"),
        (CLEAN, ONE_A_LINE + "dog\n", "60 rows of features .* 61 labels"),
        (CLEAN, "label\n" + "\n".join(NAMES[1:]), "60 rows of features .* 59 labels"),
        (CLEAN, pd.DataFrame({"a": NAMES, "b": LABELS}).to_csv(), "2 columns that may be the labels"),
        (FRAME.to_csv(), pd.Series(NAMES, name="label")[::-1].to_csv(), "different orders"),
        (FRAME.assign(e=None).to_csv(), ONE_A_LINE, "column e has no values"),
        (
            CLEAN,
            pd.DataFrame({"file": NAMES, "label": None}).to_csv(index=False),
            "column label has no values",
        ),
        ("", ONE_A_LINE, "is empty"),
        (ONE_A_LINE, CLEAN, "no column of numbers"),
    ],
    ids=range(19),
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, features, labels, message):
    with pytest.raises(bl.UserError, match=message):
        read_pair(*write(tmp_path, features, labels))


def test_the_command(tmp_path, capsys, refused):
    features, labels = map(str, write(tmp_path, labels=ONE_A_LINE.replace("bird", "=1+1")))
    assert main(["audit", features, labels, "--json", "--out", str(tmp_path / "each.csv")]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(bl.audit(FEATURES, LABELS).scores)
    table = pd.read_csv(tmp_path / "each.csv")
    assert table.name.tolist() == list("abcd") and table.top_class[:2].tolist() == ["'=1+1", "café"]
    assert main(["audit", features, labels]) == 0
    assert "shuffled labels give" in capsys.readouterr().out
    assert "one of the inputs" in refused("audit", features, labels, "--out", labels)
