"""`train`, `embed` and `audit` read an archive alike, and embeddings in all their usual forms."""

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.sparse
import torch
from cases import NAMES, save, square

import bayesncl_lite as bl
from bayesncl_lite.data.dataset import ReadingRules
from bayesncl_lite.legacy import OldRules
from bayesncl_lite.readers import archives, old_runs

NUMBERS = np.arange(30) % 3
LABELS, FILES = np.array(NAMES)[NUMBERS].tolist(), [f"{n * 7 % 30}.jpg" for n in range(30)]
MATRIX = np.random.default_rng(0).integers(0, 127, (30, 12)).astype(np.float32)
FRAME = pd.DataFrame({"file": FILES, "vector": list(MATRIX), "label": LABELS})
WIDE = pd.DataFrame(MATRIX.astype(np.int8)).add_prefix("e").assign(file=FILES, y=NUMBERS)


@pytest.fixture
def untrained(tiny):
    return lambda data: bl.train(tiny, data=data, epochs=0, neighbours=2)


def assert_read(run, data, labels=None, names=None):
    """Training and `embed` both find every row of MATRIX, with its label and its name."""
    expected = list(zip(map(tuple, MATRIX.tolist()), labels or [None] * 30, strict=True))
    found = []
    for split in (run.data.train, run.data.test):
        classes = [None] * len(split) if split.labels is None else [run.data.classes[n] for n in split.labels]
        found += zip(map(tuple, split.views[:, 0].tolist()), classes, strict=True)
        assert not names or set(split.names) <= set(names)
    assert sorted(found) == sorted(expected)
    embedding = bl.embed(run, data)
    assert np.array_equal(embedding.backbone, MATRIX) and embedding.labels == labels
    assert not names or embedding.names == names


def npz(**arrays):
    return lambda path: np.savez(path, **arrays)


def split_at(row, **arrays):
    parts = {"train": slice(row), "val": slice(row, None)}
    return npz(**{f"{key}_{split}": x[rows] for key, x in arrays.items() for split, rows in parts.items()})


ARCHIVES = {
    "usual.npz": npz(embeddings=MATRIX, labels=LABELS, names=FILES),
    "y.npz": npz(features=MATRIX, y=LABELS, paths=FILES, index=np.arange(30)),
    "targets.npz": npz(X=MATRIX, targets=NUMBERS, target_names=NAMES, images=FILES),
    "classes.npz": npz(activations=MATRIX, label=NUMBERS, classes=NAMES, filenames=FILES),
    "class of each.npz": npz(embeddings=MATRIX, classes=LABELS, ids=FILES),
    "any keys.npz": npz(clip=MATRIX, animal=LABELS, where=FILES, seconds=np.linspace(0, 1, 30)),
    "views.npz": npz(views=np.stack([MATRIX, -MATRIX], 1), category=LABELS, files=FILES),
    "splits.npz": split_at(21, emb=MATRIX, target=LABELS, file=FILES),
    "top-k.npz": npz(top_indices=np.tile(np.arange(12), (30, 1)), top_acts=MATRIX, y=LABELS, files=FILES),
    "dict.pt": lambda path: torch.save(
        {"z": torch.tensor(MATRIX), "y": LABELS, "files": FILES, "n": 3}, path
    ),
    "column.parquet": FRAME.to_parquet,
    "column.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_every_command_reads_an_archive_alike(untrained, tmp_path, name):
    ARCHIVES[name](path := tmp_path / name)
    assert_read(untrained(path), path, LABELS, FILES)
    audited = bl.audit(path, path)
    assert np.array_equal(audited.features, MATRIX) and audited.labels == LABELS
    assert FILES in audited.names.values()


def test_ids_under_any_key_join_the_labels(tmp_path):
    safetensors.numpy.save_file({"h": MATRIX, "sample": 100 + np.arange(30)}, tmp_path / "a.safetensors")
    pd.DataFrame({"id": 100 + np.arange(30), "label": LABELS})[::-1].to_csv(tmp_path / "l.csv", index=False)
    assert bl.audit(tmp_path / "a.safetensors", tmp_path / "l.csv").labels == LABELS


def test_no_labels_are_chosen_among_several_candidates(untrained, tmp_path):
    np.savez(path := tmp_path / "a.npz", embeddings=MATRIX, animal=LABELS, camera=NUMBERS // 2)
    with pytest.warns(UserWarning, match="may be animal or camera"):
        assert_read(untrained(path), path)
        with pytest.raises(bl.UserError, match="choose one as"):
            bl.audit(path, path)
    assert bl.audit(path, f"{path}:animal").labels == LABELS


def test_the_list_of_classes_names_only_the_main_labels(tmp_path):
    np.savez(path := tmp_path / "a.npz", x=MATRIX, y=NUMBERS, coarse=NUMBERS // 2, classes=NAMES)
    assert set(bl.audit(path, f"{path}:coarse").labels) == {"0", "1"}


def test_the_kinds_that_embed_writes_are_neither_labels_nor_features(tmp_path):
    np.savez(path := tmp_path / "e.npz", features=MATRIX, gates=MATRIX, kind=NUMBERS)
    assert archives.source_of(archives.load(path), path).classes == ()
    WIDE.rename(columns={"y": "label"}).assign(kind=NUMBERS).to_csv(path := tmp_path / "e.csv", index=False)
    assert np.array_equal(bl.audit(path, path).features, MATRIX)


def test_a_stored_run_keeps_its_archive_unlabelled(tmp_path):
    ARCHIVES["y.npz"](path := tmp_path / "a.npz")
    entries = old_runs.source_at(path, bl.Config(), ReadingRules(old=OldRules(False, False))).entries
    assert [entry[:2] for entry in entries] == [(f"features[{row}]", None) for row in range(30)]


FORMS = {
    "int8": MATRIX.astype(np.int8),
    "uint8": MATRIX.astype(np.uint8),
    "[N, 1, D]": MATRIX[:, None],
    "[N, D, 1, 1]": torch.tensor(MATRIX)[..., None, None],
    "a list of [1, D]": list(torch.tensor(MATRIX)[:, None]),
    "a column": FRAME.vector,
    "a column of lists": pd.Series(MATRIX.tolist()),
    "a column's values": FRAME.vector.to_numpy(),
    "a frame": FRAME[["vector"]],
    "sparse": scipy.sparse.csr_matrix(MATRIX),
    "sparse coordinates": scipy.sparse.coo_array(MATRIX),
}


@pytest.mark.parametrize("form", FORMS)
def test_embeddings_in_any_usual_form(untrained, form):
    given = FORMS[form]
    assert_read(untrained((given, LABELS)), (given, LABELS), LABELS)
    assert_read(untrained(given), given)
    audited = bl.audit(given, LABELS, embeddings=given)
    assert np.array_equal(audited.features, MATRIX)


def test_a_frames_labels_and_names_are_no_features(untrained):
    assert_read(untrained(FRAME), FRAME, LABELS, FILES)
    assert_read(untrained((FRAME[:21], FRAME[21:])), FRAME, LABELS, FILES)
    assert_read(untrained(WIDE), WIDE, list(map(str, NUMBERS)), FILES)


def test_a_hugging_face_column_of_vectors(untrained):
    import datasets

    table = datasets.Dataset.from_dict({"id": FILES, "emb": MATRIX.tolist(), "label": NUMBERS})
    table = table.cast_column("label", datasets.ClassLabel(names=NAMES))
    splits = datasets.DatasetDict(train=table.select(range(21)), test=table.select(range(21, 30)))
    for data in (table, table.with_format("torch"), splits):
        assert_read(untrained(data), data, LABELS, FILES)
    assert_read(untrained(table["emb"]), table["emb"])
    assert np.array_equal(bl.audit(table, table["label"]).features, MATRIX)


def test_one_vector_or_a_sparse_matrix_in_a_file(untrained, tmp_path):
    scipy.sparse.save_npz(path := tmp_path / "sparse.npz", FORMS["sparse"])
    assert_read(run := untrained(path), path)
    assert np.array_equal(bl.embed(run, MATRIX[:2].tolist()).backbone, MATRIX[:2])  # and not (data, labels)
    np.save(tmp_path / "row.npy", MATRIX[3])
    assert np.array_equal(bl.explain(run, tmp_path / "row.npy").encoding.h, MATRIX[3:4])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.Series([*MATRIX[:4], MATRIX[4, :7]]), r"one shape, \[12\], but row 4 .* is shaped \[7\]"),
        (FRAME.assign(vector=[*MATRIX[:29], None]), "column vector .* row 29 .* is missing"),
        (np.where(np.eye(30, 12, -5), np.nan, MATRIX), "embeddings .* NaN .* row 5, column 0"),
        (MATRIX.astype(float) * 1e200, "embeddings .* too large for float32, first at row 0"),
        ({"embeddings": np.ones((30, 5, 12))}, r"float64 \[30, 5, 12\]. Embeddings are numbers \[N, D\]"),
        ({"x_train": MATRIX, "x_test": MATRIX[:, :7]}, "the widths 12 and 7"),
        ((MATRIX, LABELS[1:]), "30 rows of embeddings but labels is shaped"),
        ((MATRIX, np.arange(30)), "all 30 labels differ"),
        (["no.png", "such.png", "file.png"], "no.png, in row 0 of the list of paths, is not a file"),
        ([__file__, None, __file__], "None, in row 1 of the list of paths"),
        ([], "the data is empty"),
    ],
    ids=range(11),
)
def test_a_refusal_names_the_row_or_the_width(untrained, data, message):
    with pytest.raises(bl.UserError, match=message):
        untrained(data)


def test_a_list_of_paths_gives_the_pictures_of_their_folder(tiny, tmp_path):
    paths = [tmp_path / f"photos/{number:02}.png" for number in range(30)]
    for number, path in enumerate(paths):
        save(square(number), path)
    run = bl.load(bl.train(tiny, data=(list(map(str, paths)), LABELS), epochs=0).folder)
    assert bl.evaluate(run)["knn_top1"] == 100 and run.data.classes == tuple(NAMES)
    expected = bl.embed(run, tmp_path / "photos").backbone
    for given in (paths, paths[:2], iter(paths), pd.Series(map(str, paths)), np.array(paths)):
        found = bl.embed(run, given)
        assert found.names == list(map(str, paths))[: len(found.names)] and len(found.names) in (2, 30)
        torch.testing.assert_close(found.backbone, expected[: len(found.names)])
