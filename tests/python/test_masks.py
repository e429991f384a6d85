"""Images with masks, and U-Net, against Pillow, torchvision and PyTorch."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from safetensors.torch import load_file
from sklearn.metrics import jaccard_score
from torch import nn
from torch.nn import functional
from torchvision.transforms import v2

from image_data import ORIENTATION, batches, fitted, noise, save
from onnx_judge import assert_agrees, checked_session
from runs import assert_mentions, conv2d, last, metrics
from user_data import raw_outputs, weights, write_net

HEIGHT, WIDTH, IGNORED = 12, 20, -100
DATA = {"type": "image_folder", "train": {"images": "images", "masks": "masks"}, "size": [HEIGHT, WIDTH]}
PER_PIXEL = [conv2d(3, 1)]
LABELS = np.random.default_rng(0).integers(3, size=(3, HEIGHT // 4, WIDTH // 4), dtype=np.uint8)
LABELS = LABELS.repeat(4, 1).repeat(4, 2)
COLORS = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], np.uint8)


@pytest.fixture(autouse=True)
def images(tmp_path):
    """Each image's red says what its mask does."""
    for i, labels in enumerate(LABELS):
        pixels = np.array(noise(WIDTH, HEIGHT, i))
        pixels[..., 0] = 50 + 100 * labels
        save(pixels, tmp_path / "images" / f"{i}.png")


def write_masks(folder, make=lambda labels: labels, name="{}.png", **options) -> None:
    for i, labels in enumerate(LABELS):
        save(make(labels), folder / "masks" / name.format(i), **options)


def with_palette(indices: np.ndarray, colors) -> Image.Image:
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colors, np.uint8).tobytes())
    return image


def with_own_palette(labels: np.ndarray) -> Image.Image:
    order = np.roll(range(3), labels.sum() + labels[0, 0])
    return with_palette(order[labels], COLORS[order.argsort()])


def targets(folder, **options) -> np.ndarray:
    return batches(folder, DATA | options, PER_PIXEL)[0]["targets"]


NUMBERS, COLOR_NAMES = ["0", "1", "2"], ["0", "#008000", "#800000"]
FORMS = {
    "numbers": (lambda x: x, "png", NUMBERS),
    "numbers as RGB": (lambda x: np.stack([x] * 3, -1), "png", NUMBERS),
    "greys": (lambda x: np.array([0, 128, 255], np.uint8)[x], "png", ["0", "128", "255"]),
    "16 bits": (lambda x: x.astype(np.uint16) * 500, "png", ["0", "500", "1000"]),
    "palette": (lambda x: with_palette(x, COLORS[::-1]), "png", NUMBERS),
    "black palette": (lambda x: with_palette(x, COLORS * 0), "png", NUMBERS),
    "a palette for each": (with_own_palette, "png", COLOR_NAMES),
    "colours": (lambda x: COLORS[x], "png", COLOR_NAMES),
    "layer": (
        lambda x: np.dstack([COLORS[x], (x > 0) * np.uint8(255)]),
        "png",
        ["transparent", *COLOR_NAMES[1:]],
    ),
    "tiff": (lambda x: x, "tif", NUMBERS),
    "tiff of 32 bits": (lambda x: x.astype(np.int32), "tif", NUMBERS),
    "tiff of reals": (lambda x: x.astype(np.float32), "tif", NUMBERS),
    "tiff with a palette": (lambda x: with_palette(x, COLORS[::-1]), "tif", NUMBERS),
    "tiff in colour": (lambda x: COLORS[x], "tif", COLOR_NAMES),
    "webp": (lambda x: COLORS[x], "webp", COLOR_NAMES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_targets_and_is_predicted_in_kind(ramet, tmp_path, form):
    make, extension, classes = FORMS[form]
    write_masks(tmp_path, make, "{}." + extension, lossless=True)
    np.testing.assert_equal(targets(tmp_path), LABELS)
    ramet("train", "net.json", "--set", "train.steps=0")
    assert json.loads(last(tmp_path / "run", "state.json").read_text())["preprocessing"]["classes"] == classes

    ramet("predict", "run", "images", "-o", "out")
    expected = make(raw_outputs(ramet, "images")[0].argmax(0).astype(np.uint8))
    actual = Image.open(tmp_path / "out/0.png")
    if isinstance(expected, Image.Image):
        np.testing.assert_equal(np.array(actual.convert("RGB")), np.array(expected.convert("RGB")))
    if form != "a palette for each":
        np.testing.assert_equal(np.array(actual), expected[..., 0] if "RGB" in form else np.array(expected))


@pytest.mark.parametrize("form", ["0/255", "1 bit", "palette", "smoothed", "jpeg", "mixed"])
def test_black_and_white(tmp_path, form):
    for i, labels in enumerate(LABELS):
        large = Image.fromarray((labels == 1).repeat(9, 0).repeat(9, 1))
        kind = ["0/255", "1 bit", "palette"][i] if form == "mixed" else form
        mask = {
            "1 bit": large,
            "palette": with_palette(~np.array(large), [[255] * 3, [0] * 3]),
            "smoothed": large.convert("L").filter(ImageFilter.GaussianBlur(1)),
        }.get(kind, large.convert("L"))
        save(mask, tmp_path / "masks" / f"{i}.{'jpg' if form == 'jpeg' else 'png'}")
    np.testing.assert_equal(targets(tmp_path), LABELS == 1)


@pytest.mark.parametrize(
    "name", ["{}_mask.png", "mask_{}.png", "{}.png.png", "deep/{}_gtFine_ids.png", "../images/{}_mask.png"]
)
def test_masks_are_found_by_their_names(tmp_path, name):
    (tmp_path / "masks").mkdir()
    write_masks(tmp_path, name=name)
    source = {"images": "images", "masks": "images" if ".." in name else "masks"}
    np.testing.assert_equal(targets(tmp_path, train=source), LABELS)


def test_small_regions_in_many_greys_are_classes_and_no_blur(tmp_path):
    labels = np.zeros((5 * HEIGHT, 5 * WIDTH), np.uint8)
    labels[:5, :90] = np.arange(1, 10).repeat(10)
    write_masks(tmp_path, lambda _: labels * 28)
    (batch,) = batches(tmp_path, DATA | {"size": labels.shape}, [conv2d(10, 1)])
    np.testing.assert_equal(batch["targets"][0], labels)


def test_void_is_ignored_and_classes_take_their_stated_names(ramet, tmp_path):
    palette = np.resize(COLORS, (256, 3)) + np.arange(256, dtype=np.uint8)[:, None]
    void = np.eye(HEIGHT, WIDTH, dtype=bool)
    write_masks(tmp_path, lambda x: with_palette(np.where(void, 255, x), palette))
    write_net(tmp_path, DATA, [conv2d(4, 1)])
    assert_mentions(ramet("check", "net.json").stderr, "255 counts as a class", "mask_ignore")
    loss = ["--set", "loss.type=cross_entropy", "--set", "loss.ignore_index=255"]
    assert_mentions(ramet("check", "net.json", *loss, status=2).stderr, "data.mask_ignore")
    np.testing.assert_equal(targets(tmp_path, mask_ignore=255), np.where(void, IGNORED, LABELS.astype(int)))

    merged = targets(
        tmp_path,
        mask_ignore=255,
        mask_classes=[{"name": "thing", "value": [1, 2]}, {"name": "sky", "value": 0}],
    )
    np.testing.assert_equal(merged, np.where(void, IGNORED, LABELS == 0))
    assert fitted(ramet)["classes"] == ["thing", "sky"]
    one_output = ["--set", "model.layers[0].out_channels=1"]
    assert_mentions(ramet("check", "net.json", *one_output, status=2).stderr, "only cross_entropy")


def test_masks_that_leave_a_doubt_are_named(ramet, tmp_path):
    def refusal(*options) -> str:
        return ramet("check", "net.json", *options, status=2).stderr

    write_net(tmp_path, DATA, PER_PIXEL)
    write_masks(tmp_path, lambda x: x % 2)
    save(LABELS[2] % 2 * 255, tmp_path / "masks/2.png")
    assert_mentions(refusal(), "0.png has the value 1", "2.png has 255", "mask_classes")
    save(LABELS[2].astype(np.uint16) % 2 * 65535, tmp_path / "masks/2.png")
    assert_mentions(refusal(), "2.png has 65535", "[1, 65535]")
    merged = 'data.mask_classes=["background", {"name": "object", "value": [1, 65535]}]'
    assert_mentions(ramet("init", "image", "--data", ".", "--set", merged).stderr, "2 classes")
    save(LABELS[2], tmp_path / "masks/2.png")
    assert_mentions(
        refusal("--set", 'data.mask_classes=["a","b"]'), "masks/2.png", "no class for the value 2"
    )
    save(LABELS[2].T, tmp_path / "masks/2.png")
    assert_mentions(refusal(), "masks/2.png", "12 x 20", "20 x 12", "EXIF")
    save(noise(5 * WIDTH, 5 * HEIGHT), tmp_path / "masks/2.png")
    assert_mentions(refusal(), "masks/2.png", "different values")
    (tmp_path / "masks/2.png").rename(tmp_path / "masks/3.png")
    assert_mentions(refusal(), "images/2.png: there is no mask", "masks/3.png: there is no image")
    assert ramet.json("check", "net.json", "--set", "data.skip_unmatched=true")["train_samples"] == 2
    save(LABELS[2] * 60, tmp_path / "masks/2.jpg")
    assert_mentions(refusal(), "masks/2.jpg", "lossy")


def test_smoothed_classes_and_turned_images_get_a_warning(ramet, tmp_path):
    write_net(tmp_path, DATA, [conv2d(64, 1)])
    write_masks(tmp_path)
    assert "warning" not in ramet("check", "net.json", "--set", "model.layers[0].out_channels=3").stderr
    upside_down = Image.Exif()
    upside_down[ORIENTATION] = 3
    save(noise(WIDTH, HEIGHT), tmp_path / "images/1.png", exif=upside_down)
    large = (2 * WIDTH, 2 * HEIGHT)
    write_masks(tmp_path, lambda x: Image.fromarray(x * 50).resize(large, Image.Resampling.BILINEAR))
    assert_mentions(ramet("check", "net.json").stderr, "with smoothing?", "images/1.png: its EXIF data")


def test_validation_masks_are_read_as_the_training_masks_were(ramet, tmp_path):
    write_masks(tmp_path, lambda x: with_palette(x, COLORS))
    write_net(tmp_path, DATA | {"validation": DATA["train"]}, PER_PIXEL)
    ramet("train", "net.json")
    expected = ramet.json("eval", "run")["loss"]
    for make in (with_own_palette, lambda x: COLORS[x], lambda x: x):
        write_masks(tmp_path, make)
        assert ramet.json("eval", "run")["loss"] == expected
    save(LABELS[1] + 1, tmp_path / "masks/1.png")
    assert_mentions(ramet("eval", "run", status=2).stderr, "masks/1.png", "no class for the value 3")


def test_resizing_and_rotation_take_the_nearest_pixel(tmp_path):
    fine = np.random.default_rng(1).integers(3, size=(3, HEIGHT, WIDTH), dtype=np.uint8)
    sideways = Image.Exif()
    sideways[ORIENTATION] = 6
    for i, labels in enumerate(fine):
        save(np.rot90(labels), tmp_path / "masks" / f"{i}.png", exif=sideways)
    expected = np.stack([Image.fromarray(x).resize((9, 17), Image.Resampling.NEAREST) for x in fine])
    np.testing.assert_equal(targets(tmp_path, size=[17, 9]), expected)
    turned = v2.functional.rotate(torch.tensor(expected.astype(int)) - IGNORED, 25.0) + IGNORED
    rotation = {"random_rotation": {"degrees": [25, 25]}}
    np.testing.assert_equal(targets(tmp_path, size=[17, 9], augment=rotation), turned.numpy())


def test_masks_move_with_their_images(tmp_path):
    write_masks(tmp_path)
    moves = [
        "random_resized_crop",
        "random_crop",
        "horizontal_flip",
        "vertical_flip",
        "random_rotation",
        "cutmix",
    ]
    data = DATA | {"augment": dict.fromkeys(moves, True), "size": [24, 24]}
    steps = batches(tmp_path, data, PER_PIXEL, 30)
    red, labels = (np.concatenate([batch[key] for batch in steps]) for key in ("inputs", "targets"))
    red = red[:, 0] * 255
    # Pixels that were blended say nothing.
    expected = np.select([abs(red - level) < 1e-3 for level in (0, 50, 150, 250)], [IGNORED, 0, 1, 2], -1)
    pure = expected != -1
    assert pure.mean() > 0.5 and (labels[pure] == expected[pure]).mean() > 0.999
    assert not any(batch["mixed_share"].any() for batch in steps)


class UNet(nn.Module):
    def __init__(self, width: int, depth: int, classes: int):
        super().__init__()
        sizes = [width << level for level in range(depth + 1)]
        self.encoder = nn.ModuleList(map(self.block, [3, *sizes], sizes))
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(2 * size, size, 2, 2) for size in sizes[-2::-1])
        self.decoder = nn.ModuleList(self.block(2 * size, size) for size in sizes[-2::-1])
        self.head = nn.Conv2d(width, classes, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        block = nn.Sequential()
        for number, channels in enumerate([inputs, outputs], 1):
            block.add_module(f"conv{number}", nn.Conv2d(channels, outputs, 3, padding=1, bias=False))
            block.add_module(f"bn{number}", nn.BatchNorm2d(outputs))
            block.add_module(f"relu{number}", nn.ReLU())
        return block

    def forward(self, x):
        skipped = [self.encoder[0](x)]
        for block in self.encoder[1:]:
            skipped.append(block(functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for upsample, block in zip(self.upsample, self.decoder, strict=True):
            x, beside = upsample(x), skipped.pop()
            x = functional.pad(x, (0, beside.shape[3] - x.shape[3], 0, beside.shape[2] - x.shape[2]))
            x = block(torch.cat([beside, x], 1))
        return self.head(x)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_unet_trains_as_in_pytorch(ramet, tmp_path, checkpointing):
    write_masks(tmp_path)
    data = DATA | {"size": [11, 14], "shuffle": False, "augment": {"random_rotation": True}}
    steps = batches(tmp_path, data, PER_PIXEL, 3, precision="fp64")
    model = {"type": "unet", "width": 2, "depth": 2, "activation_checkpointing": checkpointing}
    train = {"steps": 3, "precision": "fp64", "log_every": 1}
    write_net(tmp_path, data, [], model=model, train=train, optimizer={"type": "sgd", "lr": 0.1})
    ramet("train", "net.json", "--set", "train.steps=0", "--output", "start")
    ramet("train", "net.json")

    twin = UNet(2, 2, 3).double()
    twin.load_state_dict(load_file(last(tmp_path / "start")), strict=True)
    optimizer = torch.optim.SGD(twin.parameters(), lr=0.1)
    for batch, line in zip(steps, metrics(tmp_path / "run", "train"), strict=True):
        loss = functional.cross_entropy(twin(torch.tensor(batch["inputs"])), torch.tensor(batch["targets"]))
        assert line["loss"] == pytest.approx(loss.item(), rel=1e-9)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.testing.assert_close(load_file(last(tmp_path / "run")), dict(twin.state_dict()), rtol=0, atol=1e-9)

    ramet("export", "run", "--format", "onnx", "-o", "model.onnx")
    inputs = steps[0]["inputs"]
    (theirs,) = checked_session(tmp_path / "model.onnx").run(None, {"input": inputs.astype(np.float32)})
    assert_agrees(theirs, twin.eval()(torch.tensor(inputs)).detach().float().numpy())


def test_init_chooses_a_unet_whose_iou_is_that_of_its_masks(ramet, tmp_path):
    void = np.eye(HEIGHT, WIDTH, dtype=bool)
    write_masks(tmp_path, lambda x: np.where(void, 255, x))
    config = ramet.json("init", "image", "--data", ".")
    assert (config["model"]["type"], config["monitor"], config["data"]["mask_ignore"]) == ("unet", "iou", 255)
    assert config == ramet.json("init", "image", "--data", "./images", "--masks", "./masks")
    config["data"]["validation"] = config["data"]["train"]
    config |= {"output": "run", "checkpoint": {}, "train": {"steps": 40, "eval_every": 40}}
    config["optimizer"]["lr"] = 0.02
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json", "--output", "whole")
    ramet("train", "net.json", "--stop-after", 7)
    ramet("train", "net.json", "--resume")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")

    ramet("predict", "run", "images", "-o", "out/")
    said = np.stack([Image.open(tmp_path / "out" / f"{i}.png") for i in range(3)])
    expected = jaccard_score(LABELS[:, ~void].ravel(), said[:, ~void].ravel(), average="macro")
    scores = ramet.json("eval", "run")
    assert scores["iou"] == pytest.approx(expected) and expected > 0.6
    of_each = jaccard_score(LABELS[:, ~void].ravel(), said[:, ~void].ravel(), average=None)
    assert [each["iou"] for each in scores["classes"]] == pytest.approx(of_each)


def test_predicted_masks_have_their_images_own_sizes(ramet, tmp_path):
    write_masks(tmp_path)
    write_net(tmp_path, DATA, PER_PIXEL, train={"steps": 0})
    ramet("train", "net.json")
    sideways = Image.Exif()
    sideways[ORIENTATION] = 8
    save(noise(131, 57), tmp_path / "new/a.jpg", exif=sideways)
    save(noise(7, 5), tmp_path / "new/sub/b.tif")
    assert ramet.json("predict", "run", "new", "-o", "out")["samples"] == 2
    ramet("predict", "run", "new/a.jpg", "-o", "one.png")
    logits = torch.tensor(raw_outputs(ramet, "new"))
    for name, own, size in zip(
        ["out/a", "out/sub/b", "one"], logits[[0, 1, 0]], [(131, 57), (5, 7), (131, 57)], strict=True
    ):
        expected = functional.interpolate(own[None], size, mode="bilinear")[0].argmax(0)
        np.testing.assert_equal(np.array(Image.open(tmp_path / f"{name}.png")), expected.numpy())

    for output in ("out", "new/inside"):
        ramet("predict", "run", "new", "-o", output)
    assert_mentions(ramet("predict", "run", "new", "-o", "new/inside", status=2).stderr, "among the images")
    shutil.rmtree(tmp_path / "new/inside")
    save(LABELS[0], tmp_path / "out/sub/b.png")
    assert_mentions(ramet("predict", "run", "new", "-o", "out", status=2).stderr, "b.png", "no earlier")
    for output, fragment in [("masks", "own masks"), ("x.png", "must be a folder"), ("x.csv", "table")]:
        assert_mentions(ramet("predict", "run", "new", "-o", output, status=2).stderr, fragment)
    save(noise(4, 4), tmp_path / "new/a.png")
    assert_mentions(ramet("predict", "run", "new", "-o", "out", status=2).stderr, "both a.jpg and a.png")
    assert_mentions(ramet("predict", "run", "new/a.png", "-o", "new", status=2).stderr, "overwrite the input")
