"""Classifies photos with an export of an `image_folder` run, and needs nothing of Ramet.

python classify_photos.py MODEL.onnx PHOTO...
"""

import json
import sys
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def read(file: str, side: int, grayscale: bool) -> Any:
    """[height, width, channels] from 0 to 255. A large JPEG is decoded at a fraction, as Ramet does it."""
    photo = Image.open(file)
    photo.draft(None, (2 * side, 2 * side))
    upright = ImageOps.exif_transpose(photo)
    if upright.mode == "I;16":  # Pillow would clip these values to 8 bits, and not scale them.
        upright = Image.fromarray(np.round(np.asarray(upright) / 257).astype(np.uint8))
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    colours = np.asarray(on_white)[..., :3]
    return (colours @ [[299], [587], [114]] + 500) // 1000 if grayscale else colours


def middle(plane: Any, height: int, width: int, settings: dict[str, Any]) -> Any:
    """One channel at the size of a sample."""
    resample = Image.Resampling[settings.get("interpolation", "bilinear").upper()]
    if "resize" not in settings:
        return ImageOps.fit(plane, (width, height), resample)
    sides = np.ravel(settings["resize"])
    across, down = sides[::-1] if len(sides) == 2 else sides * plane.size // min(plane.size)
    to_whole = round if settings.get("round_crop") else int
    left, top = to_whole((across - width) / 2), to_whole((down - height) / 2)
    return plane.resize((across, down), resample).crop((left, top, left + width, top + height))


def prepare(file: str, height: int, width: int, settings: dict[str, Any]) -> Any:
    """The photo as `ramet predict` sees it: [channels, height, width] in float32."""
    side = max(height, width, *np.ravel(settings.get("resize", [])))
    planes = read(file, side, settings["grayscale"]).transpose(2, 0, 1).astype(np.float32)
    middles = [middle(Image.fromarray(each), height, width, settings) for each in planes]
    pixels = np.stack(middles, axis=-1).clip(0, 255)
    if settings.get("round_pixels"):
        pixels = np.floor(pixels + 0.5)
    normalize = settings.get("normalize", {"mean": 0, "std": 1})
    return ((pixels / 255 - normalize["mean"]) / normalize["std"]).transpose(2, 0, 1).astype(np.float32)


def main(model: str, *files: str) -> None:
    session = onnxruntime.InferenceSession(model)
    metadata = session.get_modelmeta().custom_metadata_map
    classes, settings = json.loads(metadata["classes"]), json.loads(metadata["preprocessing"])
    _, _, height, width = session.get_inputs()[0].shape

    batch = np.stack([prepare(file, height, width, settings) for file in files])
    (logits,) = session.run(None, {"input": batch})
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    for file, probabilities in zip(files, odds / odds.sum(axis=1, keepdims=True), strict=True):
        print(f"{file}\t{classes[probabilities.argmax()]}\t{probabilities.max():.4f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
