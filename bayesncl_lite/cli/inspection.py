"""`audit`, `report`, `explain` and `embed`."""

import argparse
import sys
from pathlib import Path

import pandas as pd

from ..auditing.audits import Audit, audit
from ..display.explanation import explain
from ..display.reporting import report
from ..readers.tables import file_and_key
from ..runs.embedding import destinations, embed
from ..runs.folder import load
from ..system import UserError, outputs
from ..system.files import replacing
from ..system.formats import write_csv
from .arguments import add_run, places_of, print_json

SHOWN_FEATURES = 10
SHOWN_COLUMNS = [
    "top_class",
    "support",
    "consistency",
    "consistency_shuffled",
    "consistency_held_out",
    "monosemanticity",
]


def add_audit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="features [N, K] of one model or more, then N labels; FILE:NAME picks an array or column",
    )
    parser.add_argument(
        "--density", type=float, metavar="X", help="keep only the largest entries, this share of all"
    )
    parser.add_argument(
        "--embeddings", metavar="FILE", help="[N, D] for monosemanticity; one model then needs no labels"
    )
    parser.add_argument("--report", metavar="FILE", help="write an HTML page about one model; needs --images")
    parser.add_argument("--images", metavar="PATH", help="the rows' images: a folder or an .npz file")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    parser.add_argument("--out", metavar="FILE", help="write a row for each feature to this CSV file")
    parser.set_defaults(command=_audit)


def add_report(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--out", metavar="FILE", help="the page (default: report.html in the run folder)")
    parser.set_defaults(command=_report)


def add_explain(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("image", metavar="IMAGE", help="one image file")
    parser.add_argument("other", metavar="OTHER", nargs="?", help="a second one, to see what the two share")
    parser.add_argument("--out", metavar="FILE", help="also write an HTML page with the pictures")
    parser.add_argument(
        "--feature",
        type=int,
        metavar="K",
        help="the feature of the page's heatmap (default: the largest)",
    )
    parser.set_defaults(command=_explain)


def add_embed(parser: argparse.ArgumentParser) -> None:
    add_run(parser, movable=False)
    parser.add_argument("images", metavar="IMAGES", help="a folder of images, one image or an .npz file")
    parser.add_argument(
        "--out", metavar="FILE", help=".npz or .csv (default: embedding.npz in the run folder)"
    )
    parser.set_defaults(command=_embed)


def _audit(arguments: argparse.Namespace) -> None:
    *models, labels = arguments.files if len(arguments.files) > 1 else (*arguments.files, None)
    if bool(arguments.report) != bool(arguments.images) or (arguments.report and len(models) > 1):
        raise UserError("--report and --images go together, and with one model")
    if len(set(models)) < len(models):
        raise UserError("one model's features are named twice")
    inputs = [file_and_key(name)[0] for name in (*arguments.files, arguments.embeddings) if name]
    inputs += [Path(arguments.images).expanduser()] if arguments.images else []
    writes = [(arguments.out, outputs.DIMENSIONS), (arguments.report, outputs.REPORT)]
    paths = outputs.writable([write for write in writes if write[0]], inputs)
    out = paths[0] if arguments.out else None
    several = len(models) > 1
    features = {name: name for name in models} if several else models[0]
    result = audit(features, labels, density=arguments.density, embeddings=arguments.embeddings)
    audits: dict[str, Audit] = result if several else {"": result}
    notes = [f"{name}: {each.account}" if several else each.account for name, each in audits.items()]
    if arguments.report:
        notes.append(f"The report is in {report(result, arguments.report, images=arguments.images)}")
    if out:
        table = pd.concat({name: each.dimensions for name, each in audits.items()}, names=["model"])
        with replacing(out) as file:
            write_csv((table if several else table.droplevel("model")).reset_index(), file)
    print(*notes, sep="\n", end="\n\n", file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json and several:
        print_json({f"{name}.{k}": v for name, each in audits.items() for k, v in each.scores.items()})
    elif arguments.json:
        print_json(result.scores)
    elif several:
        print(result)
    else:
        best = result.ranked().filter(SHOWN_COLUMNS)[:SHOWN_FEATURES].reset_index()
        shown = best.to_string(
            index=False, float_format="%.1f", formatters={"monosemanticity": "{:.3f}".format}
        )
        which = "that chance explains least" if labels else "of highest monosemanticity"
        rest = f"all are in {out}" if out else "--out FILE writes all"
        print(f"{result.scores}\n\nThe features {which} ({rest}):\n{shown}\n\n{result.sentence}")


def _report(arguments: argparse.Namespace) -> None:
    run = load(arguments.run, **places_of(arguments))
    print(f"The report is in {report(run, arguments.out, arguments.device)}")


def _explain(arguments: argparse.Namespace) -> None:
    if arguments.feature is not None and not arguments.out:
        raise UserError("--feature chooses the heatmap on the page, so it needs --out FILE.html")
    run = load(arguments.run, **places_of(arguments))
    explanation = explain(
        run, arguments.image, arguments.other, feature=arguments.feature, device=arguments.device
    )
    page = explanation.save(arguments.out) if arguments.out else None
    print(explanation)
    if page:
        print(f"\nThe page is in {page}")


def _embed(arguments: argparse.Namespace) -> None:
    run = load(arguments.run)
    out = arguments.out or run.default_output("embedding.npz")
    destinations(out, [Path(arguments.images).expanduser(), *run.inputs])  # refuse before the work
    result = embed(run, arguments.images, arguments.device)
    print(f"Wrote {len(result.names)} rows to {' and '.join(map(str, result.save(out)))}")
