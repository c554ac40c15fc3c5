"""The preset `photos` as a user runs it: from a folder to a report, and on matrices of two sizes.

Every command runs in a process of its own, with an empty cache. The encoder must have been downloaded.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from timing import report

from bayesncl_lite.config import Config
from bayesncl_lite.readers.pictures import SUFFIXES

PRESET = Config.preset("photos")
WIDTH, KINDS = 384, 100  # of the matrices; the width is that of DINOv2's smallest model
BATCH = 32


def seconds_of(scratch: Path, *words: object) -> float:
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "bayesncl_lite", *map(str, words)],
        cwd=scratch,
        env=os.environ | {"BAYESNCL_DATA": str(scratch)},
        stdout=sys.stderr,
        check=True,
    )
    return time.perf_counter() - started


def images_encoded(scratch: Path) -> int:
    """The cache gains a line for each image that goes through the encoder."""
    lines = [line for index in scratch.glob("cache/features/*/index.txt") for line in index.open()]
    return sum(bool(line.strip()) and not line.startswith("reference") for line in lines)


def bare_seconds(files: list[Path]) -> float:
    """Decoding and the encoder in bf16, with none of this package's code and after all imports."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained(PRESET.backbone.removeprefix("hf:"), dtype=torch.bfloat16).eval()
    size = (PRESET.image_size, PRESET.image_size)

    def decode(path: Path) -> np.ndarray:
        with Image.open(path) as image:
            image.draft(None, (2 * size[0], 2 * size[1]))
            return np.asarray(ImageOps.fit(image.convert("RGB"), size))

    started = time.perf_counter()
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, torch.inference_mode():
        for images in torch.from_numpy(np.stack(list(pool.map(decode, files)))).split(BATCH):
            model(pixel_values=images.permute(0, 3, 1, 2).bfloat16() / 255)
    return time.perf_counter() - started


def starts_seconds() -> float:
    """Starting Python twice with torch, once with the encoder's library too."""
    started = time.perf_counter()
    for imports in ("import torch; from transformers import Dinov2Model", "import torch"):
        subprocess.run([sys.executable, "-c", imports], check=True)
    return time.perf_counter() - started


def folder_to_report(folder: Path) -> dict[str, object]:
    files = [path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        train = seconds_of(scratch, "train", "--data", folder, "--preset", "photos", "--out", "run")
        encoded_first = images_encoded(scratch)
        page = seconds_of(scratch, "report", "run")
        embed = seconds_of(scratch, "embed", "run", folder, "--out", "features.npz")
        encoded_later = images_encoded(scratch) - encoded_first
    bare, starts = bare_seconds(files), starts_seconds()
    return {
        "images": len(files),
        "train_seconds": train,
        "report_seconds": page,
        "embed_seconds": embed,
        "bare_seconds": bare,
        "starts_seconds": starts,
        "over_bare": (train + page - starts) / bare,  # the aim is 2 at most
        "encoded_by_train": encoded_first,
        "encoded_later": encoded_later,
    }


def matrix_seconds(rows: int) -> float:
    """`train` on unlabelled embeddings, which scatter around some centres."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((KINDS, WIDTH), np.float32)
    matrix = centres[np.arange(rows) % KINDS] + 2 * random.standard_normal((rows, WIDTH), np.float32)
    with tempfile.TemporaryDirectory() as name:
        np.save(Path(name, "matrix.npy"), matrix)
        return seconds_of(Path(name), "train", "--data", "matrix.npy", "--preset", "photos")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="photographs")
    parser.add_argument(
        "--rows", type=int, default=40_000, help="of the matrix; the other has ten times more"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    arguments = parser.parse_args()
    figures = folder_to_report(arguments.folder.resolve())
    if arguments.rows:
        small, large = matrix_seconds(arguments.rows), matrix_seconds(10 * arguments.rows)
        figures |= {"matrix_rows": arguments.rows, "matrix_seconds": small, "tenfold_matrix_seconds": large}
        figures["matrix_growth"] = large / small  # the aim is 15 at most
    report(figures, torch.device("cpu"), arguments.json)


if __name__ == "__main__":
    main()
