"""Pictures that later versions read otherwise, and a run on them that 5d6e71b stored in `data/run-5d6e71b`.

That folder was made by running this file with the release's package on the path. Beside the run it has the
configuration of its tiny Hugging Face model, and the features that the release gave.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from cases import save, scene

import bayesncl_lite as bl

FOLDER = Path(__file__).parent / "data/run-5d6e71b"


def lay_out(folder):
    """No labels; pictures of 3:2, a little wider and 3:1; white figures on nothing; and near copies."""
    for number in range(30):
        pixels = (
            scene(number // 2 if number < 12 else number, (96, 98, 192)[number // 2 % 3], 64) // 2
            + number % 2
        )
        if number >= 26:
            pixels = np.dstack([np.full_like(pixels, 255), 2 * pixels[..., 0]])
        save(pixels, folder / f"{number}.png")
    return folder


def outputs(run):
    """Of the test images, and of arrays that are smaller than the model's input."""
    small = np.stack([scene(number, 16, 16) for number in range(4)])
    features = {"test": run.encode().h, "small": bl.embed(run, small).backbone}
    return {"names": list(run.data.test.names)} | {key: h.tolist() for key, h in features.items()}


if __name__ == "__main__":
    import transformers

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        config = transformers.ViTConfig(image_size=32, patch_size=8, initializer_range=0.2, **shape)
        transformers.ViTModel(config).save_pretrained("model")
        transformers.BitImageProcessor().save_pretrained("model")
        sizes = {"image_size": 32, "dimensions": 4, "epochs": 2}
        run = bl.train(preset="photos", backbone="hf:model", data=lay_out(Path("images")), out="run", **sizes)
        shutil.copytree("run", FOLDER, ignore=shutil.ignore_patterns(".lock"), dirs_exist_ok=True)
        (FOLDER / "model").mkdir(exist_ok=True)
        shutil.copy("model/config.json", FOLDER / "model")
        (FOLDER / "outputs.json").write_text(json.dumps(outputs(run)) + "\n")
        manifest = run.manifest | {"config": run.manifest["config"] | {"data": "images"}}
        (FOLDER / "run.json").write_text(json.dumps(manifest, indent=2) + "\n")
