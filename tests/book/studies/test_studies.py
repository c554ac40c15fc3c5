import dataclasses
import functools
import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import bayesncl_lite as bl
from bayesncl_book import tables
from bayesncl_book.studies import (
    acceleration,
    catalogue,
    claims,
    faint,
    grids,
    measures,
    provenance,
    records,
    runner,
    sparsity,
    tiny_imagenet,
)
from bayesncl_lite.cli import main
from bayesncl_lite.data import scenes
from bayesncl_lite.runs.encoding import stages_by_batch_statistics
from bayesncl_lite.scoring.paired import above, interval

READ = functools.cache(records.read)
CLAIMS = [
    claim
    for groups in (catalogue.PAPER_CLAIMS, catalogue.OUR_QUESTIONS)
    for group in groups.values()
    for claim in group
]


@pytest.fixture
def study(tmp_path, tiny_flags, monkeypatch):
    """Run a study at a tiny scale, on scenes, into its own folders."""
    monkeypatch.setenv("BAYESNCL_DATA", str(tmp_path / "data"))
    for name, declared in grids.STUDIES.items():
        if "imagenet" not in name:
            monkeypatch.setitem(
                grids.STUDIES, name, grids.Study(**vars(declared) | {"datasets": ("scenes",)})
            )

    def run(name, *flags):
        fixed = ["--preset", "smoke", "--seeds", "0", "--results", str(tmp_path)]
        assert main(["study", name, *fixed, *tiny_flags, *map(str, flags)]) == 0
        return records.read_file(tmp_path / f"{name}.csv")

    return run


def test_a_study_records_each_run_once_and_shares_it(study, monkeypatch, capsys):
    rows = study("background")
    assert "minutes" in capsys.readouterr().out.splitlines()[1]
    assert rows.arm.tolist() == ["NCL", "BayesNCL"]
    assert (
        rows[["seed", "commit", "train_images", "hardware", "train_seconds", "prior"]].notna().all(axis=None)
    )

    trained, train = [], runner.train_run
    monkeypatch.setattr(
        runner, "train_run", lambda c, shared, **_: trained.append(c) or train(c, shared=shared)
    )
    assert study("background").equals(rows) and not trained
    design = study("gate_design", "--arms", "NCL", "BayesNCL", "soft")
    assert [config.gate for config in trained] == ["soft"]
    assert design[rows.columns].head(2).equals(rows)


def test_a_stopped_study_goes_on_and_scales_sit_side_by_side(study, monkeypatch, tmp_path):
    row_of = runner.row_of

    def stop_at_the_second(run, device):
        if run.config.method == "bayesncl":
            raise SystemExit
        return row_of(run, device)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(runner, "row_of", stop_at_the_second)
        study("background")
    first = (tmp_path / "background.csv").read_text()
    assert len(first.splitlines()) == 2 and len(study("background")) == 2
    assert study("background", "--epochs", 1).groupby("scale").size().tolist() == [2, 2]
    assert (tmp_path / "background.csv").read_text().startswith(first)


@pytest.mark.parametrize("name", ["main", "dynamics", "end_to_end", "depth"])
def test_studies_record_the_columns_that_claims_read(study, name):
    wanted = {
        column for claim in CLAIMS if claim.study == name and not claim.scale for _, _, column in claim.terms
    }
    assert wanted and wanted <= set(study(name).columns)


@pytest.mark.parametrize("name", ["main", "causes"])
def test_the_studies_at_heads_record_theirs(study, name, monkeypatch):
    monkeypatch.setitem(
        grids.AT_HEADS, "main", dataclasses.replace(grids.AT_HEADS["main"], datasets=("scenes",))
    )
    wanted = {
        column for claim in CLAIMS if claim.study == name and claim.scale for _, _, column in claim.terms
    }
    assert wanted and wanted <= set(study(name, "--preset", "heads", "--no-compile").columns)


def test_a_row_says_when_it_joins_rows_on_other_frozen_weights(study, tmp_path, capsys):
    at_heads = ("background", "--preset", "heads", "--no-compile")
    rows = study(*at_heads)
    frozen = bl.Run(next((tmp_path / "runs").glob("scenes-cl-*"))).weights_digest()
    assert rows.frozen_weights.tolist() == [frozen, frozen] and "may differ" not in capsys.readouterr().out
    rows.assign(frozen_weights=["0" * 16, None]).to_csv(tmp_path / "background.csv", index=False)
    assert study(*at_heads, "--seeds", 1).frozen_weights[0] == "0" * 16
    assert capsys.readouterr().out.count("may differ from those of 2 rows") == 2


def test_imagenet100_runs_on_a_small_folder(study, tmp_path, refused):
    assert "needs --data" in refused("study", "imagenet100")
    for index, image in enumerate(scenes.generate(12).images.numpy()):
        folder = tmp_path / "images" / ("train" if index < 8 else "val") / f"n0{index % 2}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((90, 80)).save(folder / f"{index}.JPEG")
    small = ["--image-size", 72, "--hidden", 256, "--epochs", 1, "--probe-epochs", 1, "--no-compile"]
    rows = study("imagenet100", "--preset", "paper-imagenet100", "--data", tmp_path / "images", *small)
    assert rows.backbone.value_counts().to_dict() == {"resnet18": 5, "resnet50": 3}
    assert set(rows.data) == {"images"} and np.isfinite(rows.final_loss).all()


def test_a_recorded_row_names_todays_run_and_has_todays_columns(study):
    """Its digits depend on the processor, so `bayesncl study regression --fresh` is how to compare those."""
    recorded = records.read_file(records.SHIPPED / "regression.csv", keep_default_na=False).iloc[0]
    (job,) = runner.plan("regression")
    settings = {name: value for name, value in job.config.identity().items() if name in recorded}
    assert recorded.run == job.keys[1]["run"] and recorded[list(settings)].to_dict() == settings
    assert set(recorded.index) <= set(study("background", "--arms", "BayesNCL").columns)


def test_every_claim_names_declared_arms_and_has_the_papers_figure():
    for claim in CLAIMS:
        arms = [set(grids.declared(claim.study, preset).arms) for preset in ("lite", "heads")]
        assert any({arm for _, arm, _ in claim.terms} <= declared for declared in arms), claim
        assert math.isnan(claims.assess(claim, READ)[0].paper) == (claim.source in ("ours", "Abstract")), (
            claim
        )


@pytest.mark.parametrize(
    ("effects", "options", "verdict"),
    [
        ([], {}, "not run"),
        ([5, 5.1], {}, "inconclusive"),
        ([1, 1.1, 1.2], {"paper": 12}, "reproduced"),
        ([-1, 0, 1], {"paper": 12}, "not reproduced"),
        ([-1, 0, 1], {"paper": 2}, "inconclusive"),
        ([-1, 0, 1], {}, "inconclusive"),
        ([-1, -1.1, -1.2], {}, "not reproduced"),
        ([-0.3, -0.4, -0.5], {"floor": -1, "paper": 0.2}, "reproduced"),
        ([-0.5, -1, -1.5], {"floor": -1, "paper": 0.2}, "inconclusive"),
        ([1, 1.1, math.nan], {}, "inconclusive"),
    ],
)
def test_the_rule(effects, options, verdict):
    assert claims.judge("", "", effects, "", **options).verdict == verdict


def test_effects_are_paired_by_seed_and_kept_apart_by_scale():
    values = {"NCL": [10, 20, 30], "BayesNCL": [11, 22, 33]}
    rows = pd.DataFrame(
        [{"arm": a, "seed": s, "consistency": v[s]} for a, v in values.items() for s in range(3)]
    )
    rows = rows.assign(dataset="cifar100", epochs=1, scale="lite")
    both = pd.concat(
        [rows.sample(frac=1, random_state=0), rows.query("seed == 0").assign(scale="paper-cifar")]
    )
    claim = claims.Claim("", "", "main", "cifar100", above("BayesNCL", "NCL"))
    lite, full = claims.assess(claim, lambda _: both)
    half = 4.302653 / math.sqrt(3)
    assert (lite.paper, lite.ours, lite.low, lite.high) == pytest.approx((12.11, 2, 2 - half, 2 + half))
    assert (lite.seeds, full.seeds) == (3, 1)


def test_a_damaged_record_is_named_and_kept(tmp_path):
    path = tmp_path / "main.csv"
    path.write_text("format_version,scale\n1,li")
    with pytest.raises(bl.UserError, match="truncated"):
        records.append(path, dict.fromkeys(records.KEY, "x"))
    assert path.read_text().endswith("1,li")


def test_a_dry_run_estimates_and_writes_nothing(study, tmp_path, capsys):
    assert study("background", "--dry-run").empty and not list(tmp_path.rglob("*.*"))
    counted, estimated = capsys.readouterr().out.splitlines()
    assert counted == "background: 2 runs, 0 recorded, 2 to do" and "training 2 of them takes" in estimated
    short, long = (runner.plan("background", "smoke", [0], train_size=256, epochs=n) for n in (1, 1000))
    assert runner.estimate_seconds(long) > 30 * runner.estimate_seconds(short) > 0


def test_a_repeat_trains_again_and_with_the_code_as_it_is_now(study, tmp_path, monkeypatch, capsys):
    first = study("background")
    study("background", "--fresh")
    again = records.read_file(tmp_path / "repeat-1/background.csv")
    assert again.final_loss.equals(first.final_loss) and "Reusing" not in capsys.readouterr().err

    info_nce = bl.losses.info_nce
    monkeypatch.setattr(bl.losses, "info_nce", lambda *arguments: -info_nce(*arguments))
    monkeypatch.setattr(runner, "code_hash", lambda: "changed")  # as an edit of that file would
    assert study("background").equals(first)
    assert "2 of the recorded rows come from another version" in capsys.readouterr().out
    baselines = study("gate_design", "--arms", "NCL", "BayesNCL")
    assert (baselines.final_loss < 0).all()  # they are not taken from `background`


def test_a_study_follows_its_images_and_not_the_spelling_of_their_path(study, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(grids.STUDIES, "imagenet100", grids.Study("", grids.PAIR, ("imagenet100",)))
    monkeypatch.chdir(tmp_path)
    made = scenes.generate(40)
    arrays = {"train_images": made.images, "train_labels": made.labels, "test_labels": made.labels}
    np.savez("own.npz", **arrays, test_images=made.images.flip(1))
    assert study("imagenet100", "--data", "own.npz").equals(
        study("imagenet100", "--data", tmp_path / "own.npz")
    )
    np.savez("own.npz", **arrays, test_images=made.images.flip(2))
    with pytest.raises(AssertionError):
        study("imagenet100", "--data", "own.npz")
    assert "own.npz has changed since" in capsys.readouterr().err


def test_a_flag_that_an_arm_overrides_is_refused(refused):
    assert "sets prior itself" in refused("study", "prior", "--prior", 0.3)
    assert {job.scale for job in runner.plan("main", precision="fp32")} == {"lite precision=fp32"}


def test_the_refinement_keeps_the_first_verdict_beside_its_own():
    def judged(effects, paper):
        verdict = claims.judge("", "", effects, "", paper)
        return verdict.verdict, verdict.refined, round(verdict.share, 2)

    assert judged([1, 1.1, 1.2], 11) == ("reproduced", "direction only", 0.1)
    assert judged([1, 1.1, 1.2], 2.2) == ("reproduced", "reproduced", 0.5)
    found = {
        (claim.study, verdict.caveat)
        for claim in CLAIMS
        for verdict in claims.assess(claim, READ)
        if claim.source != "ours" and verdict.scale.startswith("lite")
    }
    assert {study for study, caveat in found if not caveat} == {"main"}
    assert {study for study, caveat in found if caveat == claims.UNINFORMATIVE} == {"background"}


def test_a_study_ends_with_its_effects_beside_the_recorded_ones(study, capsys, tmp_path):
    rows = study("background", "--seeds", 0, 1).set_index(["arm", "seed"]).background_top1
    mean, low, high = interval(rows["BayesNCL"] - rows["NCL"])
    printed = capsys.readouterr().out
    assert f"here {mean:+.2f} [{low:+.2f}, {high:+.2f}], 2 seeds" in printed
    assert "Minus NCL, seed by seed" in printed and (tmp_path / "background-scenes.png").exists()
    repeat = records.read("main", "lite").assign(consistency=0.0)
    here = "SC than NCL\n    here +0.00 [+0.00, +0.00], 3 seeds: not reproduced\n"
    assert f"{here}    recorded +0.68 [+0.17, +1.19]" in tables.beside_the_records(
        tmp_path / "main.csv", repeat
    )


def test_rows_that_join_the_books_file_are_not_printed_as_the_books(study, capsys, tmp_path, monkeypatch):
    records.paper()  # read before its folder is changed
    monkeypatch.setattr(records, "SHIPPED", tmp_path)
    study("background")
    effects = capsys.readouterr().out.partition("Effects")[2]
    assert "    here " in effects and "recorded" not in effects and "book" not in effects.split("The rows")[0]


def test_the_papers_claims_are_judged_as_the_authors_score_where_the_rows_allow():
    claim = claims.Claim("Table 1", "", "main", "cifar100", above("BayesNCL", "NCL"), scale="heads")
    rows = pd.DataFrame({"arm": ["NCL", "BayesNCL"] * 2, "seed": [0, 0, 1, 1], "consistency": [1, 9, 1, 9]})
    rows = rows.assign(dataset="cifar100", epochs=1, scale="heads")

    def shown(claim, by_batch):
        (verdict,) = claims.assess(claim, lambda _: rows.assign(**{"batch_statistics.consistency": by_batch}))
        return verdict.ours, provenance.formula_of(verdict), provenance.rows_of(verdict).split(": ")[1]

    assert shown(claim, [2, 5, 2, 7]) == (
        4,
        "SC, batch statistics: BayesNCL 6.00 − NCL 2.00",
        "batch_statistics.consistency",
    )
    stored = 8, "SC, stored statistics: BayesNCL 9.00 − NCL 1.00", "consistency"
    assert shown(claim, [2, 5, 2, math.nan]) == stored
    assert shown(dataclasses.replace(claim, source="ours"), [2, 5, 2, 7])[0] == 8


def test_a_verdict_names_a_network_that_is_not_the_papers(monkeypatch):
    rows = pd.DataFrame({"arm": ["NCL", "BayesNCL"], "consistency": [1, 2], "train_seconds": 90})
    rows = rows.assign(scale="paper-cifar", dataset="cifar100", seed=0, epochs=402, backbone="small")
    monkeypatch.setattr(records, "read", lambda *_: rows)
    verdicts = claims.assess(catalogue.OUR_QUESTIONS["end_to_end"][0], records.read)
    caption = tables.verdicts(verdicts, questions=True).caption
    assert "paper-cifar, small backbone, 402 epochs, 1 seed" in caption
    assert claims.describe_scale(rows.assign(backbone="resnet18")) == "paper-cifar, 402 epochs"
    narrow = rows.assign(backbone="resnet18-narrow")
    assert claims.describe_scale(narrow) == "paper-cifar, narrow backbone, 402 epochs"


def test_a_table_speaks_of_a_spread_only_if_it_has_several_seeds(monkeypatch):
    rows = records.read("causes", "heads")
    assert tables.scores("causes", ["consistency"]).caption.endswith("3 seeds. Mean ± standard deviation.")
    monkeypatch.setattr(records, "read", lambda *_: rows[rows.seed == 0])
    assert tables.scores("causes", ["consistency"]).caption.endswith("1 seed.")


def test_a_short_sweep_links_to_its_rows_and_not_to_the_long_sweeps_figure():
    claim = next(claim for claim in catalogue.ABLATIONS if claim.statement.endswith("SC than NCL at 1024"))
    links = {v.preset: tables.verdicts([v]).data.see[0] for v in claims.assess(claim)}
    assert "ablations.ipynb" in links["heads"] and "ablations.ipynb" not in links["lite"]
    assert all("batch_size.csv" in link for link in links.values())


def test_the_papers_cifar_100_models_lie_on_a_line():
    models = faint.comparable_models("cifar100")
    line = faint.line_through(models)
    assert line.models == 27 and models.faint.max() > 15
    assert [line.slope, line.intercept] == pytest.approx(np.polyfit(models.faint, models.consistency, 1))


RESNET18 = ("resnet18", "--backbone", "small", "--warmup-epochs", 1)


def test_the_command_for_a_borrowed_gpu_stops_and_goes_on(study, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(acceleration, "_pairs_per_second", lambda *_: 1.0)
    assert study(*RESNET18, "--minutes", 1e-6).empty
    said = capsys.readouterr().out
    assert "eager: no time to try it" in said and "the same command goes on" in said
    assert [len(bl.load(folder).history) for folder in (tmp_path / "runs").iterdir()] == [1]
    rows = study(*RESNET18)
    assert "against the CPU" not in capsys.readouterr().out
    assert rows.arm.tolist() == ["BayesNCL", "NCL", "starts open"]
    found = json.loads((tmp_path / "resnet18-device.json").read_text())
    assert (found["chosen"], found["eager_pairs_per_s"]) == ("eager", 1)
    for row in rows.itertuples():
        (path,) = tmp_path.glob(f"resnet18-*-{row.run}.npz")
        assert bl.audit(path, path).scores["consistency"] == pytest.approx(row.consistency, abs=0.01)
    assert rows.skipped_steps.tolist() == [0, 0, 0]


def test_the_gates_start_is_that_of_the_untrained_backbone_too(tiny):
    trained, untrained = (bl.train(tiny, backbone="small-uncentred", epochs=epochs) for epochs in (3, 0))
    (mask,) = stages_by_batch_statistics(untrained.model, untrained.data.test.images, ("mask",))
    (opened,) = measures.unpacked(measures.open_share_at_start(trained).values())
    assert opened == pytest.approx(mask.mean(dim=0).numpy(), abs=0.02) and opened.min() < 0.5 < opened.max()


def test_an_untrained_run_has_no_course_to_measure(tiny):
    columns = measures.dimensions_over_training(bl.train(tiny, epochs=0))
    assert "dim_support" in columns and not any(name.startswith(("gv", "course.")) for name in columns)


def test_a_study_goes_on_from_its_rows_without_the_gates_weights(study, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(acceleration, "_pairs_per_second", lambda *_: 1.0)
    (density,) = study(*RESNET18, "--arms", "BayesNCL").train_density
    shutil.rmtree(tmp_path / "runs")
    asked, thinned = [], sparsity.thinned
    monkeypatch.setattr(sparsity, "thinned", lambda g, to, *rest: asked.append(to) or thinned(g, to, *rest))
    assert len(study(*RESNET18, "--arms", "BayesNCL", "NCL")) == 2 and asked[0] == density
    assert [bl.load(folder).config.method for folder in (tmp_path / "runs").iterdir()] == ["ncl"]

    capsys.readouterr()  # with no such row, the gated run is announced, and answers to the clock
    study(*RESNET18, "--arms", "NCL", "--seeds", 1, "--minutes", 1e-6)
    (gated,) = (tmp_path / "runs").glob("*-bayesncl-*")
    assert "goes first" in capsys.readouterr().out and len(bl.load(gated).history) == 1


def test_the_clock_stops_the_scoring_unless_that_is_all_that_is_left(tiny, tmp_path):
    clock, scored = runner._Clock(math.inf), []

    def measure(run):
        clock.deadline = 0
        scored.append(len(run.encode(run.data.train.images).g))
        return {}

    with pytest.raises(runner.OutOfTime):
        runner.measured(tiny, tmp_path, measure, clock)
    assert not scored
    assert "consistency" in runner.measured(tiny, tmp_path, measure, runner._Clock(0)) and scored == [128]


def test_the_clock_stops_an_encoder_that_is_trained_first(tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(bl.config.PRESETS, "lite", bl.config.PRESETS["lite"] | {"epochs": 2})
    frozen, epochs = tiny.replace(frozen_from="cl", epochs=1), []
    for _ in range(3):
        with pytest.raises(runner.OutOfTime):
            runner.measured(frozen, tmp_path, clock=runner._Clock(0))
        epochs.append({run.config.method: len(run.history) for run in map(bl.load, tmp_path.iterdir())})
    assert epochs == [{"cl": 1}, {"cl": 2}, {"cl": 2, "bayesncl": 1}]
    assert "consistency" in runner.measured(frozen, tmp_path, clock=runner._Clock(0))


def test_graphs_are_tried_last_and_in_another_process(tiny, monkeypatch):
    tried = []

    def trying(place):
        return lambda config, name, *_: tried.append((name, place)) or {f"{name}_pairs_per_s": len(tried)}

    monkeypatch.setattr(acceleration, "_try", trying("here"))
    monkeypatch.setattr(acceleration, "_try_apart", trying("apart"))
    monkeypatch.setattr(acceleration.hardware, "choose_device", lambda _: torch.device("cuda"))
    found = acceleration.examine(tiny.replace(compile=True), earlier={"error_views": 0})
    assert tried == [
        ("eager", "here"),
        ("compiled", "here"),
        ("graphs", "apart"),
        ("compiled_graphs", "apart"),
    ]
    assert found["chosen"] == "compiled_graphs"


def test_a_variant_in_another_process_may_work_crash_or_run_out_of_time(tiny, tmp_path, monkeypatch):
    assert acceleration._try_apart(tiny, "eager", 1, math.inf)["eager_pairs_per_s"] > 0
    assert acceleration._try_apart(tiny, "eager", 1, 0.01) == {}
    (tmp_path / "sitecustomize.py").write_text("import os; os.write(2, b'capture failed'); os._exit(3)")
    monkeypatch.syspath_prepend(tmp_path)
    fault = {"graphs_fault": "its process ended with status 3. capture failed"}
    assert acceleration._try_apart(tiny, "graphs", 1, math.inf) == fault


def test_a_stopped_repeat_goes_on_and_a_finished_one_starts_again(study, tmp_path):
    def epochs():
        return {
            path.parents[2].name: len(bl.load(path.parent).history) for path in tmp_path.rglob("run.json")
        }

    repeat = ("background", "--arms", "NCL", "--fresh", "--minutes", 1e-6)
    for done in (1, 2, 3):
        study(*repeat)
        assert epochs() == {"repeat-1": done}
    study(*repeat)
    assert len(records.read_file(tmp_path / "repeat-1/background.csv")) == 1
    study(*repeat)
    assert epochs() == {"repeat-1": 3, "repeat-2": 1}


def test_a_study_replaces_only_its_own_plot(study, tmp_path, capsys):
    Image.new("RGB", (8, 8)).save(picture := tmp_path / "background-scenes.png")
    before = picture.read_bytes()
    with pytest.raises(AssertionError):
        study("background")
    assert "would replace a file" in capsys.readouterr().err
    assert picture.read_bytes() == before and not (tmp_path / "runs").exists()


def test_text_in_a_row_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    cells = {"data": "=1+1", "labels": "-1+1", "@score": -0.5, "copied": "-1e-05", "packed": "-1 nan 2.5"}
    for seed in (0, 1):
        records.append(tmp_path / "own.csv", dict.fromkeys(records.KEY, seed) | cells)
    heading, *lines = (line.split(",")[-5:] for line in (tmp_path / "own.csv").read_text().splitlines())
    assert heading[2] == "'@score" and lines == [["'=1+1", "'-1+1", "-0.5", "-1e-05", "-1 nan 2.5"]] * 2


@pytest.mark.parametrize("classes", ["abcd", "ac"], ids=["whole", "the book's part"])
def test_tiny_imagenet_is_cut_to_the_books_part(classes, tmp_path, monkeypatch):
    monkeypatch.setattr(tiny_imagenet, "CLASSES", 2)
    monkeypatch.setattr(tiny_imagenet, "PER_CLASS", 2)
    for name in classes:
        for path in (*(f"train/{name}/images/{name}_{n}" for n in (0, 1, 10)), f"val/images/{name}"):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), ord(name)).save(tmp_path / f"{path}.JPEG")
    lines = [f"{name}.JPEG\t{name}\t0\t0\t7\t{'abcd'.index(name)}\n" for name in classes]
    (tmp_path / "val/val_annotations.txt").write_text("".join(lines))
    with np.load(tiny_imagenet.packed(tmp_path)) as file:
        assert "".join(file["train_labels"]) == "aacc" and "".join(file["test_labels"]) == "ac"
        assert file["test_images"][:, 0, 0, 0].tolist() == [ord("a"), ord("c")]
