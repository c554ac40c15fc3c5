"""The study `kinds`: its folders, its rows, and the preset that it chose."""

import pytest
import torch

import bayesncl_lite as bl
from bayesncl_book.studies import records
from bayesncl_book.studies.kinds import grid, running
from bayesncl_book.studies.kinds.folders import SHAPES, Encoded, Shape, Source

CHOICE = records.read_file(records.SHIPPED / f"{running.CHOICE}.csv")


@pytest.fixture
def source():
    centres = torch.randn(12, 200)

    def part(per_class):
        labels = torch.arange(12).repeat(per_class)
        return Encoded(centres[labels, None] + torch.randn(len(labels), 3, 200), labels)

    return Source(part(200), part(50), part(50))


def test_the_preset_is_the_winner_on_training_images():
    winner = grid.winners(CHOICE)[grid.overall_winner(CHOICE)]
    assert bl.Config.preset("photos", **winner) == bl.Config.preset("photos")


def test_the_rows_are_the_declared_grid():
    tested = records.read_file(records.SHIPPED / f"{running.NAME}.csv")
    tries = {(method, grid.label(settings)) for method, each in grid.TRIES.items() for settings in each}
    winners = {(method, grid.label(settings)) for method, settings in grid.winners(CHOICE).items()}
    for rows, arms, seeds in ((CHOICE, tries, grid.CHOICE_SEEDS), (tested, winners, grid.TEST_SEEDS)):
        counts = rows.groupby(["method", "settings"]).size()
        assert set(counts.index) == arms and set(counts) == {2 * len(SHAPES) * len(seeds)}
    assert tested.active.max() <= grid.ACTIVE


def test_each_seed_draws_other_classes_and_no_scored_image_is_in_the_folder(source):
    (folder, others), (second, _) = (source.draw(Shape(200, 5, 10), seed, True) for seed in (0, 1))
    sizes = folder.labels.unique(return_counts=True)[1]
    assert sizes.max() / sizes.min() == pytest.approx(10, abs=1)
    assert set(others.labels.tolist()) == set(folder.labels.tolist()) != set(second.labels.tolist())
    assert torch.cdist(folder.views[:, 0], others.views[:, 0]).min() > 1


def test_a_stage_scores_each_sort_of_method_once(source, tmp_path):
    arms = [(method, grid.TRIES[method][0]) for method in (grid.TOLD, grid.TOLD_TUNED, grid.LOUVAIN)]
    for _ in range(2):
        running.complete(tmp_path / "a.csv", {"made": source}, arms, [0], True, print, [Shape(300, 10)])
    rows = records.read_file(tmp_path / "a.csv")
    assert len(rows) == 3 and rows.kind_f1.min() > 70 > 30 > rows.kind_f1_shuffled.max()


def test_the_command_refuses_to_change_the_grid(refused):
    assert "nothing else" in refused("study", "kinds", "--data", "somewhere", "--seeds", "7")
