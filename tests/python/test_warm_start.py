"""What a run fitted to its data goes with its weights: into warm starts, `eval`, `predict` and a resume."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from tokenizers import ByteLevelBPETokenizer

from runs import (
    ROOT,
    assert_mentions,
    conv2d,
    flip_last_byte,
    labels,
    last,
    layer,
    linear,
    normal,
    write_config,
)
from user_data import classifier, raw_outputs, train_mirror, weights, write_net

MLP = [linear(6), layer("tanh"), linear(1)]
TABLE = {"type": "csv", "train": "t.csv", "target": "y"}


def write_table(file, colours, shift=0.0, order="colour,x,y", target=None):
    rows = [
        {
            "colour": colours[i % len(colours)],
            "x": x + shift,
            "y": target[i % len(target)] if target else 9 * x + shift,
            "z": i,
        }
        for i, x in enumerate(normal(30, seed=len(file.name) + int(shift)).round(3).tolist())
    ]
    file.write_text(
        "\n".join([order, *(",".join(str(row[name]) for name in order.split(",")) for row in rows)])
    )


def warm_start(ramet, *settings, source="run", status=0) -> str:
    """Saves the initial model as warm/, and returns the messages."""
    shutil.rmtree(ramet.folder / "warm", ignore_errors=True)
    settings = (f"init.weights={source}", "train.steps=0", *settings)
    return ramet(
        "train", "net.json", "-o", "warm", *(f"--set={each}" for each in settings), status=status
    ).stderr


def predictions(ramet, run, source) -> str:
    ramet("predict", run, source, "-o", "out.csv")
    return (ramet.folder / "out.csv").read_text()


def fitted(run) -> dict:
    return json.loads(last(run, "state.json").read_text())["preprocessing"]


@pytest.mark.parametrize(
    "source", ["run", "run/checkpoints/last", "run/checkpoints/last/model.safetensors", "net.safetensors"]
)
def test_a_table_keeps_its_columns_categories_and_scales(ramet, tmp_path, source):
    write_table(tmp_path / "t.csv", ["blue", "green", "red"])
    write_table(tmp_path / "next.csv", ["green", "red", "white"], shift=50, order="y,z,x,colour")
    write_net(tmp_path, TABLE, MLP)
    ramet("train", "net.json")
    ramet("export", "run", "-o", "net.safetensors")
    assert_mentions(
        warm_start(ramet, "data.train=next.csv", source=source), '"white"', 'no input for the column "z"'
    )
    assert predictions(ramet, "warm", "t.csv") == predictions(ramet, "run", "t.csv")
    assert "warning" not in warm_start(ramet, source=source)


def test_weights_that_come_without_an_encoding_get_a_warning(ramet, tmp_path):
    write_table(tmp_path / "t.csv", ["blue", "green", "red"])
    write_net(tmp_path, TABLE, MLP)
    ramet("train", "net.json")
    shutil.copy(last(tmp_path / "run"), tmp_path / "bare.safetensors")
    assert_mentions(warm_start(ramet, source="bare.safetensors"), "fitted anew")


def test_a_run_of_the_first_release_keeps_its_encoding(ramet, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path, symlinks=True, dirs_exist_ok=True)
    shutil.copy(tmp_path / "run/config.json", tmp_path / "net.json")
    warm_start(ramet, "data.train=validation.csv", "data.validation=train.csv")
    assert predictions(ramet, "warm", "train.csv") == predictions(ramet, "run", "train.csv")


def test_a_table_that_lacks_an_input_needs_a_new_first_layer(ramet, tmp_path):
    write_table(tmp_path / "t.csv", ["blue", "green", "red"])
    write_table(tmp_path / "next.csv", ["red"], shift=50, order="x,z,y")
    write_net(tmp_path, TABLE, MLP)
    ramet("train", "net.json")
    assert_mentions(
        warm_start(ramet, "data.train=next.csv", status=2), '"colour"', "does not have", "init.skip"
    )
    assert_mentions(warm_start(ramet, "data.ignore=x", status=2), '"x"', "leaves out")
    assert_mentions(warm_start(ramet, "data.categorical=x", status=2), '"x"', "as a number")
    warm_start(ramet, "data.train=next.csv", "init.skip=0.*")
    assert [column["name"] for column in fitted(tmp_path / "warm")["features"]] == ["x", "z"]
    assert fitted(tmp_path / "warm")["target"] == fitted(tmp_path / "run")["target"]


def table_of_classes(folder, name, classes):
    write_table(folder / f"{name}.csv", ["blue", "red"], shift=len(name) - 1, target=classes)
    return TABLE | {"train": f"{name}.csv"}


def images_of_classes(folder, name, classes):
    for i, label in enumerate(classes * 2):
        (folder / name / label).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng([i, len(name)]).integers(256, size=(4, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / name / label / f"{i}.png")
    return {"type": "image_folder", "train": name, "size": 4}


@pytest.mark.parametrize("write", [table_of_classes, images_of_classes])
def test_classes_are_matched_by_name_unless_the_head_is_new(ramet, tmp_path, write):
    def train_on(name, classes):
        return "data.train=" + write(tmp_path, name, classes)["train"]

    write_net(tmp_path, write(tmp_path, "t", ["ant", "bee", "cat"]), [layer("flatten"), linear(5), linear(3)])
    ramet("train", "net.json")
    for name, classes in [("two", ["bee", "cat"]), ("single", ["cat"])]:
        assert "warning" not in warm_start(ramet, train_on(name, classes))
        assert fitted(tmp_path / "warm") == fitted(tmp_path / "run")

    shifted = train_on("shifted", ["bee", "cat", "dog"])
    assert_mentions(warm_start(ramet, shifted, status=2), '"dog"', "init.skip")
    assert "warning" not in warm_start(ramet, shifted, "init.skip=2.*")
    assert fitted(tmp_path / "warm")["classes"] == ["bee", "cat", "dog"]
    assert fitted(tmp_path / "warm").get("features") == fitted(tmp_path / "run").get("features")

    assert_mentions(warm_start(ramet, train_on("unrelated", ["x", "y", "z"])), "all classes are new")
    assert fitted(tmp_path / "warm")["classes"] == ["x", "y", "z"]


def test_normalisation_is_kept_unless_it_is_stated(ramet, tmp_path):
    data = images_of_classes(tmp_path, "photos", ["ant", "bee"])
    write_net(tmp_path, data, classifier(2))
    ramet("train", "net.json", "--set", 'data.normalize={"mean": [0.1, 0.5, 0.9], "std": 0.2}')
    ramet("export", "run", "-o", "net.safetensors")
    for source in ["run", "net.safetensors"]:
        assert "warning" not in warm_start(ramet, source=source)
        assert predictions(ramet, "warm", "photos") == predictions(ramet, "run", "photos")
    assert_mentions(warm_start(ramet, "data.normalize.mean=0.5"), "data.normalize", "0.9")

    warm = ["train", "net.json", "--set", "init.weights=run", "-o"]
    ramet(*warm, "whole")
    ramet(*warm, "parts", "--stop-after", 5)
    shutil.rmtree(tmp_path / "run")
    ramet(*warm, "parts", "--resume")
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


def test_the_tokenizer_is_kept_for_text_completions_and_ids(ramet, tmp_path):
    text = "".join(f"{n * n} little piggies went to market {n}\n" for n in range(60))
    for name, size in [("words.json", 280), ("other.json", 270)]:
        tokenizer = ByteLevelBPETokenizer()
        tokenizer.train_from_iterator([text], vocab_size=size, show_progress=False)
        tokenizer.save(str(tmp_path / name))
    (tmp_path / "t.txt").write_text(text)
    (tmp_path / "t.jsonl").write_text(json.dumps({"prompt": "little", "completion": " piggies"}))
    np.save(tmp_path / "ids.npy", labels(200, 4, 8))
    data = {"type": "text", "train": "t.txt", "validation": 0.2, "context": 8}
    write_net(tmp_path, data, [layer("embedding", embedding_dim=4), linear(280)])
    own = ramet.json("train", "net.json", "--set", "data.tokenizer=words.json")["metrics"]["validation"]
    stored = last(tmp_path / "run", "tokenizer.json").read_text()

    assert "warning" not in warm_start(ramet)
    assert ramet.json("eval", "warm")["loss"] == own["loss"]
    ramet("export", "run", "-o", "net.safetensors")
    warm_start(ramet, source="net.safetensors")
    assert ramet.json("eval", "warm")["loss"] == own["loss"]
    ids = {"type": "npy", "train": {"inputs": "ids.npy", "targets": "ids.npy"}}
    for other in [{"type": "jsonl", "train": "t.jsonl"}, ids]:
        warm_start(ramet, f"data={json.dumps(other)}")
        assert last(tmp_path / "warm", "tokenizer.json").read_text() == stored
    assert_mentions(warm_start(ramet, "data.tokenizer=other.json"), "other.json", "init.weights")

    warm = ["train", "net.json", "--set", "init.weights=run", "-o"]
    ramet(*warm, "whole")
    ramet(*warm, "parts", "--stop-after", 5)
    shutil.rmtree(tmp_path / "run")
    assert "warning" not in ramet(*warm, "parts", "--resume").stderr
    assert (
        last(tmp_path / "parts", "state.json").read_text()
        == last(tmp_path / "whole", "state.json").read_text()
    )


def test_a_model_folder_brings_its_tokenizer(ramet, tmp_path):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["little piggies"] * 5, vocab_size=264, show_progress=False)
    tokenizer.save(str(tmp_path / "words.json"))
    (tmp_path / "t.txt").write_text("little piggies went to market")
    model = {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 4}
    write_net(tmp_path, {"type": "text", "train": "t.txt", "context": 4}, [], model=model)
    ramet("train", "net.json", "--set", "data.tokenizer=words.json")
    ramet("export", "run", "--format", "hf", "-o", "folder")
    for source in ["folder", "folder/model.safetensors"]:
        warm_start(ramet, source=source)
        assert fitted(tmp_path / "warm")["tokenizer"] == "tokenizer.json"


PIXELS = np.random.default_rng(0).integers(256, size=(20, 5, 5), dtype=np.uint8)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (PIXELS, PIXELS.astype(np.float32)),
        (PIXELS, PIXELS.astype(np.int64)),
        (PIXELS, PIXELS / 255),
        (PIXELS.astype(np.float32), PIXELS),
        (PIXELS / 255, PIXELS),
    ],
    ids=["floats", "integers", "scaled", "unscaled training", "scaled training"],
)
def test_an_array_of_another_type_gets_the_scale_of_training(ramet, tmp_path, trained, given):
    data = write_config(tmp_path, inputs=trained, data={"validation": 0.5})["data"]
    train_mirror(ramet, data)
    expected = raw_outputs(ramet, "x.npy")
    np.save(tmp_path / "given.npy", given)
    np.testing.assert_allclose(raw_outputs(ramet, "given.npy"), expected, atol=1e-5)
    assert_mentions(
        ramet("predict", "run", "given.npy", "-o", "o.npy").stderr, str(trained.dtype), str(given.dtype)
    )

    def loss(run, name):
        files = json.dumps({"inputs": name, "targets": "y.npy"})
        return ramet.json("eval", run, "--set", f"data.validation={files}")["loss"]

    assert loss("run", "given.npy") == pytest.approx(loss("run", "x.npy"), rel=1e-5)
    warm_start(ramet, "data.train.inputs=given.npy")
    assert loss("warm", "given.npy") == pytest.approx(loss("run", "x.npy"), rel=1e-5)


def test_values_that_uint8_cannot_hold_are_refused(ramet, tmp_path):
    train_mirror(ramet, write_config(tmp_path, inputs=PIXELS)["data"])
    np.save(tmp_path / "deep.npy", PIXELS.astype(np.float32) * 256)
    assert_mentions(ramet("predict", "run", "deep.npy", "-o", "o.npy", status=2).stderr, "float32", "uint8")


@pytest.mark.parametrize(
    ("shape", "layers"),
    [((12, 6, 5, 3), [conv2d(3, 1)]), ((12, 6, 5), [conv2d(1, 1)]), ((12, 30), [linear(30)])],
)
def test_targets_that_are_images_get_the_scale_and_layout_of_the_inputs(ramet, tmp_path, shape, layers):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    write_config(tmp_path, layers, pixels, pixels, loss={"type": "mse"})
    ramet("train", "net.json")
    outputs = raw_outputs(ramet, "x.npy")
    errors = (
        outputs - (np.moveaxis(pixels, 3, 1) if pixels.ndim == 4 else pixels).reshape(outputs.shape) / 255
    )
    score = ramet.json("eval", "run", "--set", 'data.validation={"inputs": "x.npy", "targets": "y.npy"}')
    assert (score["loss"], score["mae"]) == pytest.approx(
        (np.mean(errors**2), 255 * np.abs(errors).mean()), rel=1e-4
    )


def test_images_are_probabilities_for_binary_cross_entropy(ramet, tmp_path):
    pixels = PIXELS.reshape(20, 25)
    write_config(tmp_path, [linear(25)], pixels, pixels, loss={"type": "bce_with_logits"})
    ramet("train", "net.json")
    logits = raw_outputs(ramet, "x.npy")
    score = ramet.json("eval", "run", "--set", 'data.validation={"inputs": "x.npy", "targets": "y.npy"}')
    assert score["loss"] == pytest.approx(np.mean(np.logaddexp(0, logits) - logits * pixels / 255), rel=1e-4)


def test_a_mask_of_zeros_and_ones_and_targets_that_fit_as_stored_stay_as_they_are(ramet, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(12, 6, 5, 3), dtype=np.uint8)
    mask = np.moveaxis(pixels, 3, 1) // 128
    write_config(tmp_path, [conv2d(3, 1)], pixels, mask, loss={"type": "mse"})
    ramet("train", "net.json")
    score = ramet.json("eval", "run", "--set", 'data.validation={"inputs": "x.npy", "targets": "y.npy"}')
    assert score["loss"] == pytest.approx(np.mean((raw_outputs(ramet, "x.npy") - mask) ** 2), rel=1e-4)


NORMS = [
    conv2d(4),
    layer("batch_norm"),
    layer("relu"),
    layer("max_pool2d", kernel_size=2),
    layer("batch_norm"),
    layer("flatten"),
    linear(3),
]


def test_freeze_holds_the_statistics_that_it_names(ramet, tmp_path):
    write_config(
        tmp_path,
        NORMS,
        normal(40, 1, 6, 6) + 3,
        data={"validation": 0.2},
        train={"precision": "fp64"},
        ema={"decay": 0.5},
    )
    ramet("train", "net.json", "--set", "freeze=1.*", "-o", "base")
    base = load_file(last(tmp_path / "base", "ema.safetensors"))
    assert np.all(base["1.running_mean"] != 0)

    held = ["train", "net.json", "--set", "init.weights=base", "--set", "freeze=1.running_*", "-o"]
    ramet(*held, "one")
    ramet(*held, "two", "--devices", "cpu:0,cpu:1", "--stop-after", 7)
    ramet(*held, "two", "--devices", "cpu:0,cpu:1", "--resume")
    one, two = (load_file(last(tmp_path / run)) for run in ["one", "two"])
    for name, value in one.items():
        is_held = name in ["1.running_mean", "1.running_var", "1.num_batches_tracked"]
        assert np.array_equal(value, base[name]) == is_held, name
        np.testing.assert_allclose(two[name], value, atol=1e-6)


def test_a_batch_norm_with_held_statistics_trains_on_single_samples(ramet, tmp_path):
    write_config(tmp_path, [layer("batch_norm"), linear(3)], train={"batch_size": 1})
    ramet("train", "net.json", status=2)
    ramet("train", "net.json", "--set", "freeze=*.running_mean")
    assert_mentions(
        ramet("check", "net.json", "--set", "freeze=1.running_mean", status=2).stderr, "matches no"
    )


@pytest.mark.parametrize(("trained", "given"), [(1, 255), (255, 1)])
def test_floats_on_another_scale_get_a_warning(ramet, tmp_path, trained, given):
    values = np.random.default_rng(0).random((40, 4), np.float32)
    write_config(tmp_path, [linear(2)], values * trained, labels(2, 40))
    assert "warning" not in ramet("train", "net.json").stderr
    np.save(tmp_path / "x.npy", values * given)
    assert_mentions(warm_start(ramet), "another scale")
    assert_mentions(ramet("predict", "run", "x.npy", "-o", "out.npy").stderr, "another scale")


@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_flags_that_were_bytes_keep_their_scale_in_another_type(ramet, tmp_path, dtype):
    flags = labels(2, 40, 4)
    write_config(tmp_path, [linear(2)], flags.astype(np.uint8), labels(2, 40))
    ramet("train", "net.json")
    np.save(tmp_path / "new.npy", flags.astype(dtype))
    np.testing.assert_allclose(raw_outputs(ramet, "new.npy"), raw_outputs(ramet, "x.npy"), atol=1e-6)


def test_a_mask_means_the_same_in_another_scale_and_layout(ramet, tmp_path):
    images = labels(256, 10, 6, 6, 3).astype(np.uint8)
    masks = (images > 127).astype(np.uint8)
    write_config(tmp_path, [conv2d(3, 1)], images, 255 * masks, loss={"type": "bce_with_logits"})
    ramet("train", "net.json")

    def loss(inputs, targets):
        np.save(tmp_path / "vx.npy", inputs)
        np.save(tmp_path / "vy.npy", targets)
        return ramet.json("eval", "run", '--set=data.validation={"inputs": "vx.npy", "targets": "vy.npy"}')[
            "loss"
        ]

    expected = pytest.approx(loss(images, 255 * masks))
    assert loss(images, masks) == expected
    assert loss(images.transpose(0, 3, 1, 2), 255 * masks.transpose(0, 3, 1, 2)) == expected


def test_another_image_size_gets_a_warning(ramet, tmp_path):
    data = images_of_classes(tmp_path, "first", "ab")
    write_net(tmp_path, data, [layer("adaptive_avg_pool2d", output_size=1), *classifier(2)])
    ramet("train", "net.json")
    assert "warning" not in warm_start(ramet)
    assert_mentions(warm_start(ramet, "data.size=9"), "data.size is 9")


def test_another_model_with_the_same_tensors_gets_a_warning(ramet, tmp_path):
    write_config(tmp_path, [linear(6), layer("tanh"), layer("dropout", p=0.1), linear(3)])
    ramet("train", "net.json")
    assert "warning" not in warm_start(ramet, "model.layers[2].p=0.5")
    assert_mentions(warm_start(ramet, "model.layers[1].type=relu"), "another model", "tanh", "relu")


def test_a_checkpoints_file_is_checked_and_says_how_its_adapters_were_scaled(ramet, tmp_path):
    write_config(tmp_path, lora={"alpha": 32})
    ramet("train", "net.json")
    file = last(tmp_path / "run")
    assert "warning" not in warm_start(ramet, source=file)
    assert_mentions(warm_start(ramet, "lora.alpha=8", source=file), "lora.alpha was 32")
    assert "warning" not in warm_start(ramet, "lora.alpha=8")
    flip_last_byte(file)
    assert_mentions(warm_start(ramet, source=file), "damaged")
