"""What the tests of images share."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from conftest import BUILD, Program
from user_data import write_net

ORIENTATION = 0x0112


def noise(width: int, height: int, seed=0) -> Image.Image:
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8))


def smooth(width: int, height: int, seed=0) -> Image.Image:
    return noise(5, 4, seed).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image: Image.Image, kind: str, **options) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def save(image: Image.Image | np.ndarray, path: Path, **options) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def write_classes(folder, names="abc", count=4, side=12) -> None:
    """Class a is red, b green and c blue."""
    for name in names:
        for i in range(count):
            pixels = np.array(noise(side + i, side, seed=i)) // 4
            pixels[..., "abc".index(name)] += 190
            save(pixels, folder / name / f"{i}.{'JPG' if i % 2 else 'png'}")


def batches(folder: Path, data: dict, layers: list, steps=1, replicas=1, size=64, **train) -> list[dict]:
    """The first batches of a run in the order of the files, with the replicas' shares joined."""
    write_net(folder, {"shuffle": False} | data, layers, train={"batch_size": size, **train})
    Program(BUILD / "tests/bin/training_batches", folder)("net.json", steps, "batches.safetensors", replicas)
    saved = load_file(folder / "batches.safetensors")
    names = {key.split("/")[2] for key in saved}
    return [
        {name: np.concatenate([saved[f"{step}/{rank}/{name}"] for rank in range(replicas)]) for name in names}
        for step in range(steps)
    ]


def fitted(ramet) -> dict:
    return json.loads(ramet("check", "net.json", "--json").stdout)["preprocessing"]
