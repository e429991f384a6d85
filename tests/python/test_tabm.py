"""The model for tables, against a restatement in PyTorch, and the bins that it embeds."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from runs import assert_mentions, last, metrics, write_config
from user_data import raw_outputs, weights

ROWS = 48
RNG = np.random.default_rng(0)
COLUMNS = {
    "size": RNG.lognormal(0, 1, ROWS).round(3),
    "shop": RNG.choice(list("abcdef"), ROWS),
    "doors": RNG.choice([2, 3, 4, 5], ROWS),
    "colour": RNG.choice(["red", "blue"], ROWS),
    "age": np.where(np.arange(ROWS) % 6 == 0, np.nan, RNG.normal(40, 9, ROWS).round(1)),
    "is_new": RNG.choice([0, 7], ROWS),
    "kind": RNG.choice(["x", "y", "z"], ROWS),
    "sold": RNG.choice(["no", "yes"], ROWS),
    "price": RNG.normal(100, 20, ROWS).round(2),
}
FEATURES = list(COLUMNS)[:6]
MODEL = {"type": "tabm", "k": 3, "d_block": 10, "d_embedding": 4}


def write_table(file, columns) -> None:
    rows = [columns, *zip(*columns.values(), strict=True)]
    file.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def set_up(folder, target="kind", columns=COLUMNS, model=(), data=(), **sections) -> None:
    write_table(folder / "t.csv", columns)
    table = {"type": "csv", "train": "t.csv", "target": target, "bins": 7, "missing_indicators": True}
    config = {
        "model": MODEL | dict(model),
        "data": table | {"features": FEATURES} | dict(data),
        "optimizer": {"lr": 0.03},
        "train": {"batch_size": 16, "steps": 8},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config | sections))


def fitted(ramet) -> list[dict]:
    return ramet.json("check", "net.json")["preprocessing"]["features"]


def encoded(features: list[dict], columns=COLUMNS) -> list[tuple[dict, torch.Tensor]]:
    """The inputs that each column gives, as the docs state them."""
    parts = []
    for feature in features:
        cells = columns[feature["name"]][:, None]
        if "categories" in feature:
            parts.append(({}, cells == np.array(feature["categories"])))
            continue
        parts.append((feature, np.nan_to_num((cells - feature["mean"]) / feature["std"])))
        if "missing_indicator" in feature:
            parts.append(({}, np.isnan(cells)))
    return [(feature, torch.tensor(inputs, dtype=torch.float64)) for feature, inputs in parts]


def number_basis(x: torch.Tensor, edges: list[float]) -> torch.Tensor:
    bins = len(edges) - 1
    e = torch.tensor(edges, dtype=torch.float64)
    passed = ((x - e[:-1]) / e.diff()).clamp(0, 1) - (bins / 2 - torch.arange(bins)).clamp(0, 1)
    distance = (x - np.median(edges)) / (e[bins - bins // 4] - e[bins // 4])
    return torch.cat([1.5 * (torch.tanh(distance / 3) + passed.mean(1, keepdim=True)), passed], 1)


def member_outputs(p: dict, parts: list) -> list[torch.Tensor]:
    """One column and one member at a time."""
    numbers, wide, flags = [], [], []
    for feature, x in parts:
        edges = feature.get("edges", [0, 1])
        if len(edges) > 2:
            i = len(numbers)
            basis = number_basis(x, edges)
            numbers.append(basis @ p["embeddings.weight"][i, : len(edges)] + p["embeddings.bias"][i])
        elif x.shape[1] > MODEL["d_embedding"]:
            wide.append(x @ p[f"embeddings.wide.{len(wide)}.weight"].T)
        else:
            flags.append((x - edges[0]) / (edges[1] - edges[0]))
    assert (len(numbers), len(wide), len(flags)) == (3, 1, 3)
    outputs = []
    for member in range(MODEL["k"]):
        x = torch.cat(numbers + wide + flags, 1) * p["scale.weight"][member]
        for layer in ("blocks.0", "blocks.3"):
            x = functional.linear(x, p[f"{layer}.weight"], p[f"{layer}.bias"]).relu()
        outputs.append(x @ p["head.weight"][member] + p["head.bias"][member])
    return outputs


def labels_of(name: str) -> torch.Tensor:
    return torch.tensor(np.unique(COLUMNS[name], return_inverse=True)[1])


PRICES = torch.tensor((COLUMNS["price"] - COLUMNS["price"].mean()) / COLUMNS["price"].std())
# For each target: the model's options, a member's loss, and the members' joint output.
TARGETS = {
    "kind": (
        {},
        lambda y: functional.cross_entropy(y, labels_of("kind")),
        lambda members: members.softmax(2).mean(0).log(),
    ),
    "sold": (
        {"d_out": 1},
        lambda y: functional.binary_cross_entropy_with_logits(y[:, 0], labels_of("sold").double()),
        lambda members: members.sigmoid().mean(0).logit(),
    ),
    "price": ({}, lambda y: functional.mse_loss(y[:, 0], PRICES), lambda members: members.mean(0)),
}


@pytest.mark.parametrize("target", TARGETS)
def test_outputs_and_gradients_are_pytorchs(ramet, tmp_path, target):
    options, loss_of, combine = TARGETS[target]
    train = {"batch_size": ROWS, "precision": "fp64", "log_every": 1}
    set_up(tmp_path, target, model=options | {"dropout": 0}, optimizer={"type": "sgd", "lr": 1}, train=train)
    ramet("train", "net.json", "--set", "train.steps=0", "--output", "blank")
    torch.manual_seed(0)
    start = {name: torch.randn_like(t) / 3 for name, t in load_file(last(tmp_path / "blank")).items()}
    save_file(start, tmp_path / "start.safetensors")
    ramet("train", "net.json", "--set", "init.weights=start.safetensors", "--set", "data.validation=t.csv")

    parts = encoded(fitted(ramet))
    loss = torch.stack(
        [*map(loss_of, member_outputs({n: t.requires_grad_() for n, t in start.items()}, parts))]
    )
    loss.mean().backward()
    # The model holds the edges and the slopes of its bins in float32.
    close = {"rtol": 0, "atol": 2e-6}
    np.testing.assert_allclose(metrics(tmp_path / "run", "train")[0]["loss"], loss.mean().item(), **close)
    stepped = load_file(last(tmp_path / "run"))
    for name, tensor in start.items():
        assert tensor.grad.abs().max() > 1e-4, name
        torch.testing.assert_close(tensor.detach() - stepped[name], tensor.grad, **close)

    joint = combine(torch.stack(member_outputs(stepped, parts)))
    np.testing.assert_allclose(raw_outputs(ramet, "t.csv"), joint, **close)
    np.testing.assert_allclose(metrics(tmp_path / "run", "validation")[-1]["loss"], loss_of(joint), **close)


def test_bins_share_out_the_rows(ramet, tmp_path):
    rare = np.where(np.arange(ROWS) < 34, 0, np.arange(ROWS))
    set_up(tmp_path, columns=COLUMNS | {"is_new": rare})
    features = {feature["name"]: feature for feature in fitted(ramet)}

    def edges(name: str) -> np.ndarray:
        return (np.array(features[name]["edges"]) * features[name]["std"] + features[name]["mean"]).round(3)

    size = COLUMNS["size"]
    assert features["size"]["mean"] == np.quantile(size, 0.5, method="lower")
    assert set(np.histogram(size, edges("size"))[0]) <= {6, 7, 8}
    assert (edges("size")[0], edges("size")[-1]) == (size.min(), size.max())
    assert list(edges("doors")) == [2, 3, 4, 5]
    assert list(edges("is_new")) == [0, 35, 37, 39, 41, 43, 45, 47]
    assert_mentions(ramet("check", "net.json").stdout, "median")


def test_an_outlier_neither_blows_up_a_prediction_nor_hides_the_other_rows(ramet, tmp_path):
    size = np.append(COLUMNS["size"][:-1], 1e15)
    columns = COLUMNS | {"size": size, "price": np.log(np.minimum(size, 9))}
    set_up(tmp_path, "price", columns, data={"features": "size"}, train={"batch_size": 16, "steps": 90})
    ramet("train", "net.json")
    assert np.corrcoef(raw_outputs(ramet, "t.csv")[:, 0], columns["price"])[0, 1] > 0.95
    write_table(tmp_path / "new.csv", {"size": [1e16, 1e38, -1e6, -1e38]})
    outputs = raw_outputs(ramet, "new.csv")[:, 0]
    assert (outputs[0], outputs[2]) == pytest.approx((outputs[1], outputs[3]), abs=1e-6)
    assert abs(outputs).max() < 4


@pytest.mark.parametrize("target", TARGETS)
def test_onnx_runtime_gives_the_same_outputs(ramet, tmp_path, target):
    # An outlier leaves the other values closer together than float16 can tell apart.
    columns = COLUMNS | {"size": np.append(COLUMNS["size"][:-1], 1e12)}
    set_up(tmp_path, target, columns, model=TARGETS[target][0])
    ramet("train", "net.json")
    expected = raw_outputs(ramet, "t.csv")
    inputs = torch.cat([x for _, x in encoded(fitted(ramet), columns)], 1).float().numpy()
    for dtype, tolerance in [("float32", 1e-5), ("float16", 5e-3)]:
        ramet("export", "run", "--format", "onnx", "--dtype", dtype, "-o", f"{dtype}.onnx")
        session = onnxruntime.InferenceSession(tmp_path / f"{dtype}.onnx")
        for rows in (ROWS, 1):
            (theirs,) = session.run(None, {"input": inputs[:rows]})
            np.testing.assert_allclose(theirs, expected[:rows], atol=tolerance)


def test_the_config_of_init_resumes_to_the_same_bytes_on_other_devices(ramet, tmp_path):
    write_table(tmp_path / "t.csv", COLUMNS)
    (tmp_path / "net.json").write_text(ramet("init", "table", "--data", "t.csv", "--target", "kind").stdout)
    train = ["train", "net.json", "--set=train.steps=6", "--set=train.virtual_replicas=3"]
    ramet(*train, "--output", "whole")
    ramet(*train, "--output", "run", "--stop-after", 2, "--devices", "cpu:0,cpu:1")
    ramet(*train, "--output", "run", "--resume", "--devices", "cpu:0-2")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


def test_replicas_draw_the_same_dropout_as_one_device(ramet, tmp_path):
    set_up(tmp_path, train={"batch_size": 23, "steps": 6, "precision": "fp64"})
    ramet("train", "net.json")
    ramet("train", "net.json", "--output", "three", "--devices", "cpu:0-2")
    torch.testing.assert_close(load_file(last(tmp_path / "three")), load_file(last(tmp_path / "run")))


def test_a_warm_start_keeps_the_bins_under_a_new_head(ramet, tmp_path):
    set_up(tmp_path)
    ramet("train", "net.json", "--output", "first")
    before = fitted(ramet)
    columns = COLUMNS | {"size": 3 * COLUMNS["size"], "doors": COLUMNS["doors"] % 2}
    set_up(tmp_path, "price", columns, init={"weights": "first", "skip": "head.*"})
    ramet("train", "net.json")
    assert fitted(ramet) == before


def test_arrays_count_as_columns_of_numbers(ramet, tmp_path):
    inputs = RNG.normal(size=(64, 2)).astype(np.float32)
    config = write_config(tmp_path, inputs=inputs, targets=(abs(inputs[:, 0]) > 0.7).astype(np.int64))
    config |= {"model": MODEL, "optimizer": {"lr": 0.03}, "train": {"batch_size": 32, "steps": 60}}
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json")
    assert (raw_outputs(ramet, "x.npy").argmax(1) == np.load(tmp_path / "y.npy")).mean() > 0.9
