"""Writes configs and data for the CLI, and reads its run folders."""

import json
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]


def layer(kind: str, **options) -> dict:
    return {"type": kind, **options}


def linear(out_features: int, **options) -> dict:
    return layer("linear", out_features=out_features, **options)


def conv2d(out_channels: int, kernel_size=3, **options) -> dict:
    return layer("conv2d", out_channels=out_channels, kernel_size=kernel_size, **options)


SMALL_MLP = [linear(12), layer("tanh"), linear(3)]


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def labels(classes: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(1).integers(classes, size=shape)


def write_config(folder: Path, layers=SMALL_MLP, inputs=None, targets=None, **sections) -> dict:
    """Writes net.json, x.npy and y.npy. `sections` add to the config's sections. The run folder is run/."""
    inputs = normal(50, 6) if inputs is None else inputs
    np.save(folder / "x.npy", inputs)
    np.save(folder / "y.npy", labels(3, len(inputs)) if targets is None else targets)
    config = {
        "model": {"type": "sequential", "layers": layers},
        "data": {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}},
        "train": {"batch_size": 8, "steps": 20},
        "output": "run",
    }
    for name, section in sections.items():
        config[name] = {**config.get(name, {}), **section} if isinstance(section, dict) else section
    (folder / "net.json").write_text(json.dumps(config, indent=1))
    return config


def metrics(run: Path, split: str) -> list[dict]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["split"] == split]


def saved_steps(run: Path) -> list[int]:
    return sorted(int(path.name.removeprefix("step-")) for path in run.glob("checkpoints/step-*"))


def last(run: Path, name: str = "model.safetensors") -> Path:
    return run / "checkpoints" / "last" / name


def flip_last_byte(file: Path) -> None:
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)


def assert_mentions(text: str, *fragments: str) -> None:
    for fragment in fragments:
        assert fragment in text, f"{fragment!r} is not in: {text}"
