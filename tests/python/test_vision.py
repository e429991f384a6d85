"""Pretrained models of images, judged by Transformers, torchvision and ONNX Runtime."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.transforms import v2
from transformers import AutoImageProcessor, AutoModelForImageClassification

import hugging_face as hf
from onnx_judge import assert_agrees, checked_session, ports
from runs import assert_mentions, labels, last, normal
from test_families import WithoutFloat32
from user_data import predicted_rows, train_mirror

PETS = {0: "dog", 1: "Cat", 2: "bird"}
TRANSFORMER = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 4}
SIZES = {
    "vit": TRANSFORMER | {"image_size": 16, "intermediate_size": 20},
    "dinov2": TRANSFORMER | {"image_size": 24},
    "resnet": {"embedding_size": 6, "hidden_sizes": [8, 12], "depths": [2, 1]},
}
# The type, its settings, and the height and width of the images.
MODELS = {
    "vit": ("vit", {}, (16, 16)),
    "vit on other images": ("vit", {"qkv_bias": False, "hidden_act": "gelu_pytorch_tanh"}, (21, 12)),
    "dinov2": ("dinov2", {}, (16, 16)),
    "dinov2 with swiglu": ("dinov2", {"use_swiglu_ffn": True, "use_mask_token": False}, (24, 32)),
    "resnet": ("resnet", {"downsample_in_bottleneck": True}, (16, 20)),
    "basic resnet": ("resnet", {"layer_type": "basic", "downsample_in_first_stage": True}, (32, 32)),
}
TIMM = {
    "architecture": "resnet18",
    "num_classes": 3,
    "pretrained_cfg": {
        "input_size": [3, 32, 32],
        "interpolation": "bicubic",
        "crop_pct": 0.9,
        "mean": [0.4, 0.5, 0.6],
        "std": [0.2, 0.3, 0.25],
    },
}


def save_model(folder, model_type="vit", kind=AutoModelForImageClassification, **settings):
    """Every weight is random, so that no norm or bias can be mistaken for another."""
    config = transformers.AutoConfig.for_model(
        model_type, **(SIZES[model_type] | {"id2label": PETS} | settings)
    )
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor += 0.2 * (torch.rand_like(tensor) if name.endswith("_var") else torch.randn_like(tensor))
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return model


def load_model(folder):
    model, report = AutoModelForImageClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def write_config(folder, data, **sections) -> None:
    config = {
        "model": {"type": "pretrained", "path": "base"},
        "data": data,
        "optimizer": {"type": "sgd", "lr": 0.1},
        "train": {"batch_size": 6, "steps": 0},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config | sections))


def arrays(folder, size=(16, 16), targets=None) -> dict:
    np.save(folder / "x.npy", normal(6, 3, *size))
    np.save(folder / "y.npy", labels(3, 6) if targets is None else targets)
    return {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}, "shuffle": False}


def photos(folder, classes=("bird", "cat", "dog")) -> dict:
    """They are smooth, since Pillow clips a sharp edge between its two passes."""
    for number, name in enumerate(classes):
        (folder / "photos" / name).mkdir(parents=True)
        for i, size in enumerate([(61, 40), (33, 50)]):
            pixels = np.random.default_rng([number, i]).integers(60, 200, (6, 7, 3), np.uint8)
            Image.fromarray(pixels).resize(size).save(folder / "photos" / name / f"{i}.png")
    return {"type": "image_folder", "train": "photos"}


def open_photos(folder) -> list:
    return [Image.open(file) for file in sorted(folder.glob("photos/*/*.png"))]


def pixels(folder) -> torch.Tensor:
    return torch.from_numpy(np.load(folder / "x.npy"))


def our_logits(ramet, model="run", inputs="photos") -> torch.Tensor:
    ramet("predict", model, inputs, "-o", "outputs.npy")
    return torch.from_numpy(np.load(ramet.folder / "outputs.npy"))


@torch.no_grad()
def their_logits(folder, images) -> torch.Tensor:
    return load_model(folder)(
        **AutoImageProcessor.from_pretrained(folder)(images, return_tensors="pt")
    ).logits


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients_in_float64_and_the_exports(ramet, tmp_path, name):
    model_type, settings, size = MODELS[name]
    model = save_model(tmp_path / "base", model_type, **settings).double()
    train = {"batch_size": 6, "steps": 1, "precision": "fp64"}
    write_config(tmp_path, arrays(tmp_path, size), optimizer={"type": "sgd", "lr": 1}, train=train)
    if size != (16, 16):
        hf.edit_json(
            tmp_path / "net.json",
            model={"type": "pretrained", "path": "base", "activation_checkpointing": True},
        )
    assert "warning" not in ramet("train", "net.json").stderr

    options = {"interpolate_pos_encoding": True} if model_type == "vit" else {}
    with WithoutFloat32():
        model.train()(
            pixels(tmp_path).double(), labels=torch.from_numpy(labels(3, 6)), **options
        ).loss.backward()
        torch.optim.SGD(model.parameters(), lr=1).step()
        logits = model.eval()(pixels(tmp_path).double(), **options).logits.detach()
    model.save_pretrained(tmp_path / "stepped")
    stepped = load_file(tmp_path / "stepped" / "model.safetensors")
    torch.testing.assert_close(load_file(last(tmp_path / "run")), stepped, rtol=0, atol=1e-8)
    hf.assert_close(hf.our_outputs(ramet), logits, 1e-8)

    ramet("export", "run", "--format", "hf", "--dtype", "float32", "-o", "out")
    exported = load_model(tmp_path / "out")
    hf.assert_close(exported(pixels(tmp_path)).logits, logits.float())
    assert exported.config.id2label == PETS
    ramet("export", "run", "--format", "onnx", "--dtype", "float32", "-o", "net.onnx")
    session = checked_session(tmp_path / "net.onnx")
    assert ports(session.get_inputs()) == {"input": ["batch", 3, *size]}
    dtype = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    assert_agrees(
        session.run(None, {"input": pixels(tmp_path)[:5].numpy().astype(dtype)})[0],
        logits[:5].numpy().astype(dtype),
    )


def test_a_folder_of_timm_trains_and_exports_under_the_names_of_transformers(ramet, tmp_path):
    torch.manual_seed(0)
    model = torchvision.models.resnet18(
        num_classes=3
    ).eval()  # The same network as timm's, under the same names.
    (tmp_path / "base").mkdir()
    save_file(model.state_dict(), tmp_path / "base" / "model.safetensors")
    (tmp_path / "base" / "config.json").write_text(json.dumps(TIMM | {"label_names": list(PETS.values())}))
    write_config(tmp_path, photos(tmp_path))
    assert "warning" not in ramet("train", "net.json").stderr
    data = json.loads((tmp_path / "run" / "config.json").read_text())["data"]
    assert (data["size"], data["resize"], data["interpolation"]) == (32, 35, "bicubic")
    assert data["normalize"] == {key: TIMM["pretrained_cfg"][key] for key in ("mean", "std")}

    arrays(tmp_path, (32, 32))
    ramet("export", "run", "--format", "hf", "-o", "out")
    expected = model(pixels(tmp_path)).detach()
    hf.assert_close(our_logits(ramet, "base", "x.npy"), expected)
    hf.assert_close(load_model(tmp_path / "out")(pixels(tmp_path)).logits, expected)
    hf.assert_close(our_logits(ramet), their_logits(tmp_path / "out", open_photos(tmp_path)), 0.01)

    # These are the steps that timm builds of `pretrained_cfg`.
    steps = [v2.Resize(35, v2.InterpolationMode.BICUBIC), v2.CenterCrop(32), v2.ToImage()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(**data["normalize"])]
    expected = model(torch.stack([v2.Compose(steps)(image) for image in open_photos(tmp_path)])).detach()
    hf.assert_close(our_logits(ramet, "base"), expected, 0.005)
    assert (our_logits(ramet) - expected).abs().max() > 0.005


PROCESSORS = {
    "old vit": {"size": 16, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.4, 0.3]},
    "bit": {"image_processor_type": "BitImageProcessorFast", "size": {"shortest_edge": 21}, "crop_size": 16},
    "deit": {
        "feature_extractor_type": "DeiTFeatureExtractor",
        "size": 19,
        "crop_size": 16,
        "rescale_factor": 0.002,
    },
    "convnext": {
        "feature_extractor_type": "ConvNextFeatureExtractor",
        "size": 16,
        "crop_pct": 0.8,
        "do_normalize": False,
    },
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_images_are_prepared_as_the_folder_says(ramet, tmp_path, name):
    """A model that gives its inputs back takes the options that `pretrained` found."""
    save_model(tmp_path / "base")
    (tmp_path / "base" / "preprocessor_config.json").write_text(json.dumps(PROCESSORS[name]))
    write_config(tmp_path, photos(tmp_path))
    ramet("train", "net.json")
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert json.loads((tmp_path / "out" / "preprocessor_config.json").read_text()) == PROCESSORS[name]

    data = json.loads((tmp_path / "run" / "config.json").read_text())["data"]
    shutil.rmtree(tmp_path / "run")
    train_mirror(ramet, data)
    processor = AutoImageProcessor.from_pretrained(tmp_path / "base")
    theirs = processor(open_photos(tmp_path), return_tensors="pt").pixel_values
    one_level = 1 / 255 / min(np.ravel(data["normalize"]["std"]))
    hf.assert_close(our_logits(ramet), theirs.flatten(1), 1.01 * one_level)


def test_another_size_shows_the_same_part_and_reaches_the_export(ramet, tmp_path):
    save_model(tmp_path / "base")
    (tmp_path / "base" / "preprocessor_config.json").write_text(json.dumps(PROCESSORS["bit"]))
    write_config(tmp_path, photos(tmp_path) | {"size": 32})
    ramet("train", "net.json")
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert AutoImageProcessor.from_pretrained(tmp_path / "out").size["shortest_edge"] == 42
    hf.assert_close(our_logits(ramet), their_logits(tmp_path / "out", open_photos(tmp_path)), 0.01)
    hf.assert_close(our_logits(ramet, "out"), our_logits(ramet), 1e-5)


# The folder's labels, the data's classes, the run's if it keeps the head, and the warning.
HEADS = {
    "another order and case": (PETS, ["bird", "cat", "dog"], ["dog", "cat", "bird"], None),
    "some of its labels": (PETS, ["bird", "dog"], ["dog", "Cat", "bird"], "2 of the 3 labels"),
    "numbers": (PETS, ["0", "1", "2"], ["0", "1", "2"], 'its ids: 0 is "dog"'),
    "no names": (None, ["b", "a"], ["a", "b"], "does not name its 2 labels"),
    "as many others": (PETS, ["bird", "cow", "dog"], None, "afresh: classifier.weight, classifier.bias"),
    "one more": (PETS, ["bird", "cat", "cow", "dog"], None, "afresh: classifier.weight, classifier.bias"),
}


@pytest.mark.parametrize("name", HEADS)
def test_a_head_stays_if_its_labels_fit(ramet, tmp_path, name):
    id2label, classes, kept, warning = HEADS[name]
    model = save_model(tmp_path / "base", id2label=id2label)
    write_config(tmp_path, photos(tmp_path, classes) | {"validation": "photos"})
    done = ramet("train", "net.json", "--json")
    assert done.stderr.count(warning or "init.weights") == (warning is not None)
    weight = load_file(last(tmp_path / "run"))["classifier.weight"]
    assert torch.equal(weight, model.classifier.weight) == (kept is not None)

    ramet("export", "run", "--format", "hf", "-o", "out")
    config = load_model(tmp_path / "out").config
    assert config.id2label == dict(enumerate(kept or classes))
    assert config.problem_type == "single_label_classification"
    truth = torch.tensor([config.label2id[each] for each in sorted(classes * 2)])
    loss = torch.nn.functional.cross_entropy(our_logits(ramet), truth).item()
    assert json.loads(done.stdout)["metrics"]["validation"]["loss"] == pytest.approx(loss, abs=1e-5)


@pytest.mark.parametrize("problem_type", ["regression", "multi_label_classification"])
def test_a_head_for_other_targets_starts_afresh(ramet, tmp_path, problem_type):
    save_model(tmp_path / "base", problem_type="single_label_classification")
    write_config(
        tmp_path, arrays(tmp_path, targets=normal(6, 3) if problem_type == "regression" else labels(2, 6, 3))
    )
    assert_mentions(ramet("train", "net.json").stderr, "afresh: classifier.weight")
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert load_model(tmp_path / "out").config.problem_type == problem_type
    for model in ("run", "out"):
        ramet("predict", model, "x.npy", "-o", f"{model}.csv")
    # Only the folder has names for the outputs, and so a column of labels.
    ours, theirs = ((tmp_path / f"{model}.csv").read_text().splitlines()[1:] for model in ("run", "out"))
    assert [row.split(",")[-3:] for row in theirs] == [row.split(",")[1:] for row in ours]
    assert "warning" not in ramet("train", "net.json", "-o", "again", "--set", "model.path=out").stderr


def test_a_head_for_several_labels_stays_in_its_own_order(ramet, tmp_path):
    save_model(tmp_path / "base", problem_type="multi_label_classification")
    data = photos(tmp_path, ["all"]) | {"train": {"images": "photos", "labels": "labels.csv"}}
    (tmp_path / "labels.csv").write_text("file,labels\nall/0.png,bird;dog\nall/1.png,cat\n")
    write_config(tmp_path, data | {"validation": data["train"], "multi_label": True})
    done = ramet("train", "net.json", "--json")
    assert "init.weights" not in done.stderr
    truth = torch.tensor([[1.0, 0, 1], [0, 1, 0]])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(our_logits(ramet, "base"), truth).item()
    assert json.loads(done.stdout)["metrics"]["validation"]["loss"] == pytest.approx(loss, abs=1e-5)
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert load_model(tmp_path / "out").config.id2label == {0: "dog", 1: "cat", 2: "bird"}


def test_a_body_alone_gets_a_head_that_trains_beside_adapters(ramet, tmp_path):
    body = save_model(tmp_path / "base", kind=transformers.AutoModel)
    data = photos(tmp_path)
    assert_mentions(ramet("predict", "base", "photos", "-o", "x.csv", status=2).stderr, "no head")
    write_config(tmp_path, data, lora={"targets": ["query", "value"]}, train={"batch_size": 6, "steps": 3})
    message = "afresh: classifier.weight, classifier.bias; unused: pooler.dense.bias, pooler.dense.weight"
    assert ramet("train", "net.json").stderr.count(message) == 1
    ramet("train", "net.json", "-o", "halves", "--set", "train.steps=1")
    first = load_file(last(tmp_path / "halves"))["classifier.weight"]
    assert "afresh" not in ramet("train", "net.json", "-o", "halves", "--resume").stderr
    assert last(tmp_path / "halves").read_bytes() == last(tmp_path / "run").read_bytes()

    shutil.rmtree(tmp_path / "base")
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [
        "config.json",
        "model.safetensors",
        "preprocessor_config.json",
    ]
    model = load_model(tmp_path / "out")
    changed = {
        name.split(".")[-2]
        for name, tensor in body.state_dict().items()
        if not torch.equal(tensor, model.vit.state_dict().get(name, tensor))
    }
    assert len(changed) == 2 and not torch.equal(model.classifier.weight, first)
    arrays(tmp_path)
    hf.assert_close(hf.our_outputs(ramet), model(pixels(tmp_path)).logits)


@pytest.mark.parametrize("model_type", ["vit", "dinov2", "resnet"])
def test_peft_loads_an_adapter_and_so_does_ramet(ramet, tmp_path, model_type):
    save_model(tmp_path / "base", model_type)
    targets = ["classifier.1"] if model_type == "resnet" else ["query", "value", "dense"]
    data = photos(tmp_path, ["ant", "bee"]) if model_type == "vit" else photos(tmp_path)
    write_config(tmp_path, data, lora={"targets": targets}, train={"batch_size": 4, "steps": 3})
    ramet("train", "net.json")
    export = ["export", "run", "--format", "peft", "-o", "adapter"]
    if model_type == "resnet":
        assert_mentions(ramet(*export, status=2).stderr, "batch norms", "--format hf")
        return
    assert "warning" not in ramet(*export).stderr
    names = dict(enumerate(json.loads((tmp_path / "adapter/labels.json").read_text())["id2label"].values()))
    base = AutoModelForImageClassification.from_pretrained(
        tmp_path / "base", id2label=names, ignore_mismatched_sizes=True
    )
    model = peft.PeftModel.from_pretrained(base, tmp_path / "adapter")
    arrays(tmp_path)
    hf.assert_close(our_logits(ramet, inputs="x.npy"), model(pixels(tmp_path)).logits)
    assert AutoImageProcessor.from_pretrained(tmp_path / "adapter").size["height"] == 16
    ramet("train", "net.json", "--set=model.path=adapter", "--set=train.steps=0", "-o", "again")
    hf.assert_close(our_logits(ramet, "again"), our_logits(ramet))
    columns = [
        f"probability_{name}" for name in (["ant", "bee"] if model_type == "vit" else ["dog", "cat", "bird"])
    ]
    assert list(predicted_rows(ramet, "photos", run="again")[0])[2:] == columns
    assert [f"probability_{base.config.id2label[i]}" for i in range(base.config.num_labels)] == columns


def test_a_folder_predicts_and_is_scored_without_a_run(ramet, tmp_path):
    save_model(tmp_path / "base", "resnet")
    photos(tmp_path, ["Cat", "dog"])
    logits = their_logits(tmp_path / "base", open_photos(tmp_path))
    assert [row["label"] for row in predicted_rows(ramet, "photos", run="base")] == [
        PETS[each] for each in logits.argmax(1).tolist()
    ]
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([1, 1, 0, 0])).item()
    assert ramet.json("eval", "base", "--set", "data.validation=photos")["loss"] == pytest.approx(
        loss, abs=0.01
    )
    assert_mentions(ramet("eval", "base", status=2).stderr, "data.validation=PATH")
    ramet("export", "base", "--format", "onnx", "-o", "net.onnx")
    assert json.loads(
        checked_session(tmp_path / "net.onnx").get_modelmeta().custom_metadata_map["classes"]
    ) == list(PETS.values())


def test_init_writes_a_recipe_that_trains(ramet, tmp_path):
    save_model(tmp_path / "base", "dinov2", kind=transformers.AutoModel, num_hidden_layers=4)
    photos(tmp_path)
    (tmp_path / "net.json").write_text(ramet("init", "image", "--data", "photos", "--model", "base").stdout)
    config = json.loads((tmp_path / "net.json").read_text())
    assert config["optimizer"]["lr"] < config["optimizer"]["groups"][0]["lr"]
    assert config["checkpoint"]["use"] == "best"
    ramet("train", "net.json")
    before, after = (
        load_file(tmp_path / "base" / "model.safetensors"),
        load_file(last(tmp_path / "runs" / "net")),
    )
    moved = [
        not torch.equal(before[name], after[f"dinov2.{name}"])
        for name in (f"encoder.layer.{i}.mlp.fc1.weight" for i in range(4))
    ]
    assert moved == [False, False, True, True]


def test_a_model_of_one_channel_learns_a_quantity_from_a_table(ramet, tmp_path):
    save_model(tmp_path / "base", num_channels=1, id2label={0: "age"}, problem_type="regression")
    grey = {"size": {"height": 16, "width": 16}, "image_mean": [0.4], "image_std": [0.3]}
    transformers.ViTImageProcessor(**grey).save_pretrained(tmp_path / "base")
    photos(tmp_path)
    files, ages = sorted(tmp_path.glob("photos/*/*.png")), np.arange(6) * 2.5 + 30
    rows = [f"{file},{age}\n" for file, age in zip(files, ages, strict=True)]
    (tmp_path / "ages.csv").write_text("file,age\n" + "".join(rows))
    images = [image.convert("L") for image in open_photos(tmp_path)]
    source = {"images": "photos", "labels": "ages.csv"}
    config = ramet.json("init", "image", "--data", "photos", "--labels", "ages.csv", "--model", "base")
    (tmp_path / "net.json").write_text(json.dumps(config))

    # The folder's own head gives years, and a new one learns them standardised.
    for run, skip in [("kept", "[]"), ("new", "classifier.*")]:
        ramet("train", "net.json", "-o", run, "--set", "train.steps=0", "--set", f"init.skip={skip}")
        ramet("export", run, "--format", "hf", "-o", f"{run}-hf")
        expected = their_logits(tmp_path / ("base" if run == "kept" else "new-hf"), images)[:, 0].numpy()
        said = [float(row["age"]) for row in predicted_rows(ramet, "photos", run=run)]
        assert said == pytest.approx(expected, abs=0.05)
        for model in (run, f"{run}-hf"):
            scores = ramet.json("eval", model, "--set", f"data.validation={json.dumps(source)}")
            assert scores["mae"] == pytest.approx(abs(said - ages).mean(), rel=1e-4)


FAULTS = [
    (
        "config.json",
        {"id2label": {"0": "a", "2": "b"}},
        "id2label.2: the ids of 2 labels must run from 0 to 1",
    ),
    ("config.json", {"hidden_act": "silu"}, "hidden_act"),
    ("config.json", {"head_dim": 8}, "head_dim: 8 is not supported"),
    ("config.json", {"num_channels": 4}, "num_channels: expected that of the data's images"),
    ("config.json", {"num_hidden_layers": 1}, "unexpected: vit.encoder.layer.1."),
    (
        "config.json",
        {"model_type": "timm_wrapper", "architecture": "resnet50d"},
        '"resnet50d" is not supported',
    ),
    ("preprocessor_config.json", {"resample": 1}, "state data.size and data.normalize"),
    ("preprocessor_config.json", {"size": {"longest_edge": 16}}, '"shortest_edge" alone'),
    ("preprocessor_config.json", {"do_center_crop": True, "crop_size": 17}, "a crop that pads"),
    ("preprocessor_config.json", {"image_std": [1, 0, 1]}, "std"),
]


def test_a_setting_that_cannot_be_followed_is_named(ramet, tmp_path):
    save_model(tmp_path / "clean")
    write_config(tmp_path, photos(tmp_path))
    for file, changes, message in FAULTS:
        shutil.copytree(tmp_path / "clean", tmp_path / "base", dirs_exist_ok=True)
        hf.edit_json(tmp_path / "base" / file, **changes)
        assert_mentions(ramet("check", "net.json", status=2).stderr, message)
