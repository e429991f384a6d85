"""Classifies photos with an export of an `image_folder` run, and needs nothing of Ramet.

python classify_photos.py MODEL.onnx PHOTO...
"""

import json
import sys
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def prepare(file: str, height: int, width: int, settings: dict[str, Any]) -> Any:
    """The photo as training saw it: [channels, height, width] in float32."""
    upright = ImageOps.exif_transpose(Image.open(file)).convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    bands = on_white.convert("L" if settings["grayscale"] else "RGB").split()
    middles = [ImageOps.fit(band.convert("F"), (width, height), Image.Resampling.BILINEAR) for band in bands]
    normalize = settings.get("normalize", {"mean": 0, "std": 1})
    pixels = (np.stack(middles, axis=-1) / 255 - normalize["mean"]) / normalize["std"]
    return pixels.transpose(2, 0, 1).astype(np.float32)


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
