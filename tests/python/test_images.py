"""The image_folder data type, against Pillow."""

import io
import json
import random
import runpy
import shutil
import subprocess

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

from conftest import ROOT, needs_simulator, simulated
from image_data import ORIENTATION, encoded, noise, save, smooth, write_classes
from runs import assert_mentions, conv2d
from user_data import classifier, predicted_rows, raw_outputs, train_mirror, weights, write_net

DATA = {"type": "image_folder", "train": "photos", "size": 8}
# The start of a TIFF's entry for its height, up to the value.
HEIGHT_TAG = b"\1\1\4\0\1\0\0\0"


@pytest.fixture
def seen(ramet, tmp_path):
    """What a model is given for some files, as [files, height, width, channels] from 0 to 255."""

    def show(files: list[bytes], size: tuple[int, int], **options) -> np.ndarray:
        write_classes(tmp_path / "photos", "ab", 1)
        train_mirror(ramet, DATA | {"size": size[::-1]} | options)
        (tmp_path / "new").mkdir()
        for i, content in enumerate(files):
            (tmp_path / "new" / f"{i:02}.jpg").write_bytes(content)
        outputs = raw_outputs(ramet, "new").reshape(len(files), -1, *size[::-1])
        return outputs.transpose(0, 2, 3, 1) * 255

    return show


def test_resizing_is_pillows_antialiased_fit(seen):
    images = [noise(*size) for size in [(20, 12), (97, 31), (40, 133), (7, 5), (1, 1), (300, 2)]]
    for image, actual in zip(
        images, seen([encoded(image, "png") for image in images], (20, 12)), strict=True
    ):
        planes = [
            ImageOps.fit(plane.convert("F"), (20, 12), Image.Resampling.BILINEAR) for plane in image.split()
        ]
        np.testing.assert_allclose(actual, np.stack(planes, -1), atol=0.01)


@pytest.mark.parametrize(("resize", "to_whole"), [(23, int), ([15, 20], int), (23, round)])
def test_an_image_is_resized_and_then_cropped(seen, resize, to_whole):
    images = [noise(*size) for size in [(97, 31), (40, 133), (7, 5), (23, 23)]]
    actual = seen(
        [encoded(image, "png") for image in images],
        (20, 12),
        resize=resize,
        interpolation="bicubic",
        round_crop=to_whole is round,
    )
    for image, sample in zip(images, actual, strict=True):
        size = [side * 23 // min(image.size) for side in image.size] if resize == 23 else resize[::-1]
        planes = [plane.convert("F").resize(size, Image.Resampling.BICUBIC) for plane in image.split()]
        top, left = to_whole((size[1] - 12) / 2), to_whole((size[0] - 20) / 2)
        expected = np.stack(planes, -1)[top : top + 12, left : left + 20]
        np.testing.assert_allclose(sample, expected.clip(0, 255), atol=0.01)


def test_rounded_pixels_are_the_nearest_bytes(seen):
    image = noise(97, 31)
    (actual,) = seen([encoded(image, "png")], (20, 12), round_pixels=True)
    planes = [
        ImageOps.fit(plane.convert("F"), (20, 12), Image.Resampling.BILINEAR) for plane in image.split()
    ]
    np.testing.assert_allclose(actual, np.stack(planes, -1), atol=0.501)
    np.testing.assert_allclose(actual, actual.round(), atol=1e-3)


def test_a_large_jpeg_decoded_at_a_fraction_looks_the_same(seen):
    content = encoded(smooth(800, 640), "jpeg", quality=95)
    expected = ImageOps.fit(Image.open(io.BytesIO(content)), (16, 16), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(seen([content], (16, 16))[0], expected, atol=3)


def test_every_colour_type_gives_its_colours(seen):
    image = smooth(16, 16)
    files = [encoded(image.convert(mode), "png") for mode in ["1", "L", "P", "RGB"]]
    files += [encoded(image.convert(mode), "jpeg") for mode in ["L", "RGB", "CMYK"]]
    inks = Image.merge("CMYK", [*image.split(), image.convert("L")])
    files += [encoded(image, "jpeg", progressive=True), encoded(inks, "jpeg")]
    expected = [np.array(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]

    files.append(encoded(Image.fromarray(np.full((16, 16), 0x8080, np.uint16)), "png"))
    expected.append(np.full((16, 16, 3), 128))
    veiled = Image.merge("RGBA", [*image.split(), noise(16, 16).convert("L")])
    for see_through in [veiled, veiled.convert("LA"), veiled.quantize()]:
        files.append(encoded(see_through, "png"))
        on_white = Image.alpha_composite(Image.new("RGBA", (16, 16), "white"), see_through.convert("RGBA"))
        expected.append(np.array(on_white.convert("RGB")))
    np.testing.assert_allclose(seen(files, (16, 16)), expected, atol=1.01)


def test_webp_and_tiff_give_pillows_colours(seen, tmp_path):
    image = smooth(20, 18)
    veiled = Image.merge("RGBA", [*image.split(), noise(20, 18).convert("L")])
    frames = {"save_all": True, "append_images": [noise(20, 18)]}
    files = [encoded(each, "webp", lossless=exact) for each in (image, veiled) for exact in (False, True)]
    files += [encoded(image, kind, **frames) for kind in ("webp", "tiff")]
    files += [encoded(image.convert(mode), "tiff") for mode in ["1", "L", "P", "RGB", "CMYK", "RGBX"]]
    files += [
        encoded(veiled, "tiff"),
        encoded(veiled.convert("LA"), "tiff"),
        encoded(veiled.convert("PA"), "tiff"),
        encoded(image, "tiff", big_tiff=True),
    ]
    files += [
        encoded(image, "tiff", compression=x) for x in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]
    ]
    files += [encoded(image.convert("1"), "tiff", compression="group4")]
    (tmp_path / "plain.tif").write_bytes(encoded(veiled, "tiff"))
    tiles = ["-t", "-w", "16", "-l", "16"]
    for form in (["-B", *tiles], ["-p", "separate", "-r", "5"], ["-p", "separate", *tiles]):
        subprocess.run(
            [ROOT / ".env/build/bin/tiffcp", *form, "plain.tif", "other.tif"], cwd=tmp_path, check=True
        )
        files.append((tmp_path / "other.tif").read_bytes())
    white = Image.new("RGBA", image.size, "white")
    expected = [
        Image.alpha_composite(white, Image.open(io.BytesIO(x)).convert("RGBA")).convert("RGB") for x in files
    ]

    files.append(encoded(Image.fromarray(np.array(image.convert("L"), np.uint16) * 257), "tiff"))
    expected.append(image.convert("L").convert("RGB"))
    np.testing.assert_allclose(seen(files, image.size), np.stack(expected), atol=1.01)


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "tiff"])
def test_photos_are_upright(seen, kind):
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ORIENTATION] = orientation
        files.append(encoded(smooth(*((16, 10) if orientation < 5 else (10, 16))), kind, exif=exif))
    expected = [np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file)))) for file in files]
    np.testing.assert_allclose(seen(files, (16, 10)), expected, atol=1.01)


def test_grayscale_and_normalize(seen):
    image = noise(8, 8)
    actual = seen([encoded(image, "png")], (8, 8), grayscale=True, normalize={"mean": 0.2, "std": 2})
    np.testing.assert_allclose(actual[0, ..., 0], (np.array(image.convert("L")) - 51.0) / 2, atol=0.51)


def test_classes_are_numbered_alike_whatever_else_the_folders_hold(ramet, tmp_path):
    write_classes(tmp_path / "photos")
    write_classes(tmp_path / "other", "ac")
    for folder in ["photos/.ipynb_checkpoints", "photos/__MACOSX", "photos/a/deeper"]:
        (tmp_path / folder).mkdir()
        shutil.copy(tmp_path / "photos/a/0.png", tmp_path / folder)
    for clutter in ["photos/.DS_Store", "photos/a/._0.png", "other/c/Thumbs.db", "photos/b/notes.txt"]:
        (tmp_path / clutter).write_bytes(b"\0")
    write_net(tmp_path, DATA | {"validation": "other"}, classifier(3), optimizer={"lr": 0.02})
    checked = ramet.json("check", "net.json")
    assert (checked["preprocessing"]["classes"], checked["train_samples"]) == (["a", "b", "c"], 13)
    assert_mentions(ramet("train", "net.json").stderr, "left out 1 file", "b/notes.txt")

    shutil.rmtree(tmp_path / "photos")
    assert ramet.json("eval", "run")["confusion_matrix"] == [[4, 0, 0], [0, 0, 0], [0, 0, 4]]
    rows = predicted_rows(ramet, "other")
    assert len(rows) == 8 and all(row["file"].startswith(row["label"] + "/") for row in rows)
    assert [(row["file"], row["label"]) for row in predicted_rows(ramet, "other/c/1.JPG")] == [("1.JPG", "c")]
    (tmp_path / "other" / "a").rename(tmp_path / "other" / "d")
    assert_mentions(ramet("eval", "run", status=2).stderr, "other/d", "no class")


@pytest.mark.parametrize(
    ("content", "fragment"),
    [
        (encoded(noise(64, 64), "jpeg")[:-900], "cut off"),
        (encoded(noise(64, 64), "jpeg", progressive=True)[:-900], "cut off"),
        (encoded(noise(64, 64), "png")[:-900], "cut off"),
        (encoded(noise(8, 8), "jpeg").replace(b"\x08\x00\x08\x00\x08", b"\x08\xf0\x00\xf0\x00"), "the limit"),
        (encoded(noise(8, 8), "gif"), "GIF"),
        (encoded(noise(8, 8), "bmp"), "BMP; convert it"),
        (b"\0\0\0\x1cftypavif", "AVIF; convert it"),
        (b"\0\0\0\x18ftypheic", "HEIC; convert it"),
        (encoded(noise(64, 64), "webp")[:-900], "cut off"),
        (encoded(noise(64, 64), "tiff")[:-900], "cut off"),
        (encoded(noise(64, 64), "tiff", compression="tiff_lzw")[:-900], "cut off"),
        (encoded(noise(8, 8).convert("F"), "tiff"), "real numbers of 32 bits"),
        (
            encoded(Image.new("1", (1 << 15, 1), 1), "tiff").replace(
                HEIGHT_TAG + b"\1\0", HEIGHT_TAG + b"\0\x80"
            ),
            "the limit",
        ),
        (b"<html>", "not a JPEG, PNG"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_corrupt_image_is_named_and_skipped_only_on_request(ramet, tmp_path, content, fragment):
    write_classes(tmp_path / "photos")
    write_net(tmp_path, DATA, classifier(3))
    ramet("check", "net.json")
    (tmp_path / "photos/b/1.JPG").write_bytes(content)
    assert_mentions(ramet("train", "net.json", status=2).stderr, "b/1.JPG", fragment, "skip_corrupt")
    done = ramet("check", "net.json", "--set", "data.skip_corrupt=true", "--json")
    assert_mentions(done.stderr, "skipped 1 of 12 images", "b/1.JPG")
    assert json.loads(done.stdout)["train_samples"] == 11


def test_damaged_bytes_never_crash(ramet, tmp_path):
    write_classes(tmp_path / "photos", "ab", 1)
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    rng = random.Random(0)
    for i in range(600):
        kind = ["jpeg", "png", "webp", "tiff"][i % 4]
        content = bytearray(encoded(noise(9, 7), kind, exif=exif, progressive=i % 8 == 0))
        for _ in range(2):
            content[rng.randrange(len(content))] ^= 1 << rng.randrange(5)
        (tmp_path / "photos" / "a" / f"bad{i}.jpg").write_bytes(content)
    write_net(tmp_path, DATA | {"skip_corrupt": True}, classifier(2), train={"epochs": 1})
    assert_mentions(ramet("train", "net.json").stderr, "of 602 images as corrupt")


def test_an_image_that_is_not_named_like_one_is_named_with_how_to_convert_it(ramet, tmp_path):
    write_classes(tmp_path / "photos")
    (tmp_path / "photos/b/raw.CR2").write_bytes(b"II*\0")
    write_net(tmp_path, DATA, classifier(3))
    assert_mentions(ramet("check", "net.json").stderr, "b/raw.CR2", "convert it to JPEG or PNG")


def test_a_run_that_left_out_webp_and_tiff_goes_on_without_them(ramet, tmp_path):
    """A Ramet that read neither made the fixture, and stopped `run` at step 3 of 8. Never write it anew."""
    shutil.copytree(ROOT / "tests/fixtures/before-webp", tmp_path, symlinks=True, dirs_exist_ok=True)
    before = json.loads((tmp_path / "scores.json").read_text())
    done = ramet("eval", "run", "--set", "data.train=photos", "--json")
    assert_mentions(done.stderr, "skipped 3 of 11", "a/web.jpg: this run began before")
    assert "changed" not in done.stderr
    assert json.loads(done.stdout)["loss"] == pytest.approx(before["stopped"], rel=1e-6)
    resumed = ramet.json("train", "net.json", "--resume")["metrics"]["validation"]
    assert (resumed["samples"], resumed["loss"]) == (2, pytest.approx(before["unbroken"], rel=1e-5))

    assert "skipped" not in ramet("train", "net.json", "--output", "new", "--stop-after", 3).stderr
    assert (
        ramet.json("train", "net.json", "--output", "new", "--resume")["metrics"]["validation"]["samples"]
        == 3
    )


def test_a_folder_without_classes_is_explained(ramet, tmp_path):
    write_classes(tmp_path / "photos" / "train")
    write_net(tmp_path, DATA, classifier(3))
    assert_mentions(ramet("check", "net.json", status=2).stderr, "two or more classes", "only train")
    write_classes(tmp_path / "photos" / "val")
    assert_mentions(ramet("check", "net.json", status=2).stderr, "parts of a dataset")
    (tmp_path / "photos/val/empty").mkdir()
    assert_mentions(
        ramet("check", "net.json", "--set", "data.train=photos/val", status=2).stderr, "val/empty"
    )
    (tmp_path / "photos/train/a/loop").symlink_to(".")
    assert_mentions(ramet("check", "net.json", "--set", "data.train=photos/train", status=2).stderr, "a/loop")


@pytest.mark.parametrize("kind", ["image_folder", "npy"])
def test_augmented_training_repeats_after_a_move_and_a_resume(ramet, tmp_path, kind):
    write_classes(tmp_path / "photos")
    np.save(tmp_path / "photos" / "x.npy", np.stack([noise(8, 8, seed) for seed in range(12)]))
    np.save(tmp_path / "photos" / "y.npy", np.arange(12) % 3)

    def configure(folder: str, **options):
        arrays = {"type": "npy", "train": {"inputs": f"{folder}/x.npy", "targets": f"{folder}/y.npy"}}
        write_net(tmp_path, (arrays if kind == "npy" else DATA | {"train": folder}) | options, classifier(3))

    augment = {"random_resized_crop": True, "random_crop": {"padding": 1}, "horizontal_flip": True}
    configure("photos")
    ramet("train", "net.json", "--output", "plain")
    configure("photos", augment=augment)
    ramet("train", "net.json", "--output", "whole")
    ramet("train", "net.json", "--stop-after", 5)
    (tmp_path / "photos").rename(tmp_path / "moved")
    configure("moved", augment=augment)
    ramet("train", "net.json", "--resume")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole") != weights(tmp_path / "plain")


@pytest.mark.parametrize(("side", "size"), [(9, 12), (90, 64)])
def test_init_fits_a_config_to_the_folder(ramet, tmp_path, side, size):
    write_classes(tmp_path / "photos" / "train", side=side)
    write_classes(tmp_path / "photos" / "val", "ac", side=side)
    config = ramet.json("init", "image", "--data", "photos")
    assert config["data"]["round_pixels"] and "skip_corrupt" not in config["data"]
    assert config["data"]["size"] == size and config["data"]["validation"].endswith("photos/val")
    (tmp_path / "net.json").write_text(json.dumps(config))
    assert ramet.json("train", "net.json", "--set", "train.steps=2")["metrics"]["validation"]["samples"] == 8


@pytest.mark.parametrize("parts", [("Train", "Test"), ("training_set", "Validation")])
def test_the_parts_of_a_dataset_are_no_classes_in_any_spelling(ramet, tmp_path, parts):
    for part in parts:
        write_classes(tmp_path / "photos" / part, "ab", 2)
    (tmp_path / "photos" / parts[1] / "b").rename(tmp_path / "photos" / parts[1] / "B")
    data = ramet.json("init", "image", "--data", "photos")["data"]
    assert [data["train"], data["validation"]] == [str(tmp_path / "photos" / part) for part in parts]
    write_net(tmp_path, data, classifier(2), train={"steps": 0})
    ramet("train", "net.json")
    assert [each["samples"] for each in ramet.json("eval", "run")["classes"]] == [2, 2]
    write_net(tmp_path, DATA, classifier(2))
    assert_mentions(ramet("check", "net.json").stderr, "look like parts of a dataset")


def test_a_class_may_be_called_train_and_images_of_12_bits_get_a_warning(ramet, tmp_path):
    for name in ("bus/0.png", "bus/1.tif", "train/0.png", "train/1.tif"):
        save(np.arange(64, dtype=np.uint16).reshape(8, 8) * 65, tmp_path / "photos" / name)
    done = ramet("init", "image", "--data", "photos")
    assert_mentions(done.stderr, "4 images in 2 classes")
    assert "skip_corrupt" not in done.stdout
    (tmp_path / "net.json").write_text(done.stdout)
    assert_mentions(ramet("check", "net.json").stderr, "bus/0.png", "3 more images", "16 bits")


def test_init_counts_only_the_images_that_training_takes(ramet, tmp_path):
    write_classes(tmp_path / "photos" / "train")
    write_classes(tmp_path / "photos" / "val", "ac")
    (tmp_path / "photos/train/a/web.gif").write_bytes(encoded(noise(8, 8), "gif"))
    (tmp_path / "photos/val/c/cut.jpg").write_bytes(encoded(noise(64, 64), "jpeg")[:-900])
    done = ramet("init", "image", "--data", "photos")
    assert_mentions(done.stderr, "12 images in 3 classes", "a/web.gif", "c/cut.jpg", "skip_corrupt")
    (tmp_path / "net.json").write_text(done.stdout)
    assert ramet.json("check", "net.json")["train_samples"] == 12

    shutil.copytree(tmp_path / "photos/val/a", tmp_path / "photos/val/d")
    assert_mentions(ramet("init", "image", "--data", "photos", status=2).stderr, "val/d", "no class")
    (tmp_path / "photos/train/d").mkdir()
    (tmp_path / "photos/train/a/web.gif").rename(tmp_path / "photos/train/d/web.gif")
    assert_mentions(ramet("init", "image", "--data", "photos", status=2).stderr, "train/d: no image", "GIF")


@pytest.mark.parametrize("replacement", [None, encoded(noise(12, 12), "png")], ids=["deleted", "replaced"])
def test_an_image_that_changes_during_training_is_named(ramet, tmp_path, replacement):
    write_classes(tmp_path / "photos")
    write_net(tmp_path, DATA, classifier(3), train={"batch_size": 8, "steps": 10**7, "log_every": 1})
    file = tmp_path / "photos/b/2.png"
    content = file.read_bytes()
    command = ramet.command("train", "net.json")
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if line.startswith("step"))
            if replacement:
                file.write_bytes(replacement)
            else:
                file.unlink()
            message = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 1
    assert_mentions(message, "b/2.png", "has changed" if replacement else "No such file")

    file.write_bytes(content)
    step = int((tmp_path / "run/checkpoints/last").resolve().name.removeprefix("step-"))
    assert step > 0
    ramet("train", "net.json", "--resume", f"--stop-after={step + 2}")
    ramet("train", "net.json", "--output=whole", f"--stop-after={step + 2}")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


@pytest.mark.parametrize("options", [{}, {"grayscale": True}, {"round_pixels": True}], ids=str)
def test_the_onnx_recipe_gives_the_model_what_predict_does(ramet, seen, tmp_path, options):
    sideways = Image.Exif()
    sideways[ORIENTATION] = 6
    # Around each size at which a JPEG is decoded at a smaller fraction.
    files = [encoded(noise(side + 37, side), "jpeg") for side in (47, 48, 95, 96, 191, 192, 421)]
    files += [encoded(noise(203, 301), "jpeg", exif=sideways, progressive=True)]
    files += [encoded(noise(131, 101).convert(mode), "jpeg") for mode in ("L", "CMYK")]
    files += [
        encoded(Image.merge("RGBA", [*noise(131, 101).split(), noise(131, 101, 1).convert("L")]), "png")
    ]
    files += [encoded(Image.fromarray(np.array(noise(31, 23), np.uint16)[..., 0] * 251), "png")]
    expected = seen(files, (10, 12), **options).transpose(0, 3, 1, 2).reshape(len(files), -1)
    ramet("export", "run", "--format", "onnx", "-o", "model.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    settings = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    prepare = runpy.run_path(str(ROOT / "examples" / "classify_photos.py"))["prepare"]
    batch = np.stack([prepare(file, 12, 10, settings) for file in sorted((tmp_path / "new").iterdir())])
    differences = abs(session.run(None, {"input": batch})[0] * 255 - expected)
    # A value that lies halfway between two bytes may be rounded to either.
    assert differences.max() < 1.01 and (differences > 0.01).mean() <= (
        0.002 if "round_pixels" in options else 0
    )


@needs_simulator
@pytest.mark.parametrize("kind", ["image_folder", "npy"])
def test_bytes_normalised_on_a_gpu_give_the_bits_of_floats_from_the_host(ramet, tmp_path, kind):
    pixels = np.stack([noise(8, 8, seed) for seed in range(12)])
    labels = np.arange(12) // 4
    for i, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "photos" / str(label) / f"{i:02}.png")
    np.save(tmp_path / "x.npy", pixels)
    np.save(tmp_path / "y.npy", labels)
    # These images need no resizing, so the floats of `DATA` are whole bytes too.
    as_bytes, source = DATA | {"round_pixels": True}, "photos"
    if kind == "npy":
        as_bytes, source = {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}}, "x.npy"

    def outcomes(data: dict, source: str, run: str, devices: str) -> tuple[list, list[int]]:
        launches = []

        def on_gpu(*arguments) -> str:
            done = ramet(*arguments, f"--devices={devices}", env=simulated(calls=tmp_path / "calls.json"))
            calls = json.loads((tmp_path / "calls.json").read_text())
            assert calls.get("cudaGraphLaunch") or arguments[0] != "train" or devices != "cuda:0"
            launches.append(calls["cudaLaunchKernelEx"])
            return done.stdout

        shared = {"validation": 0.34, "normalize": {"mean": [0.485, 0.456, 0.406], "std": [0.23, 0.22, 0.21]}}
        write_net(tmp_path, data | shared, [conv2d(2), *classifier(3)], train={"batch_size": 2, "steps": 4})
        on_gpu("train", "net.json", "--output", run)
        results = [weights(tmp_path / run), json.loads(on_gpu("eval", run, "--json"))["loss"]]
        if devices == "cuda:0":
            on_gpu("predict", run, source, "-o", "out.npy")
            results.append((tmp_path / "out.npy").read_bytes())
        return results, launches

    for i, devices in enumerate(["cuda:0", "cuda:0,cuda:1"]):
        expected, plain_launches = outcomes(DATA, "photos", f"floats{i}", devices)
        actual, launches = outcomes(as_bytes, source, f"bytes{i}", devices)
        assert actual == expected
        assert all(np.greater(launches, plain_launches)), "the GPU did not normalise"
