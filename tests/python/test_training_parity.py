"""From the same weights and batches, `ramet train` takes PyTorch's steps. `pytest -s` shows the errors."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import twin
from runs import ROOT, SMALL_MLP, conv2d, labels, last, layer, linear, metrics, normal, write_config

TOLERANCES = {"fp64": 1e-6, "fp32": 1e-4}
SGD = {"type": "sgd", "lr": 0.05, "momentum": 0.9}


@pytest.fixture
def compare(ramet, tmp_path, request):
    """Trains both ways. `arrange` turns our output and targets into those that PyTorch's loss takes."""

    def run(
        layers=SMALL_MLP, inputs=None, targets=None, *, expect_loss=None, arrange=None, train=(), **sections
    ):
        settings = {"precision": "fp64", "log_every": 1, **dict(train)}
        sections = {"optimizer": SGD, "init": {"weights": "start.safetensors"}, **sections}
        config = write_config(
            tmp_path, layers, inputs, targets, data={"shuffle": False}, train=settings, **sections
        )
        dtype = torch.float64 if settings["precision"] == "fp64" else torch.float32
        x, y = (torch.from_numpy(np.load(tmp_path / name)) for name in ("x.npy", "y.npy"))
        torch.manual_seed(0)
        model = twin.make_model(layers, x[:2]).to(dtype)
        save_file(model.state_dict(), tmp_path / "start.safetensors")
        ramet("train", "net.json")

        criterion = twin.make_loss(config.get("loss", {"type": expect_loss or "cross_entropy"}), dtype)
        x, y = (t.to(dtype) if t.is_floating_point() else t for t in (x, y))
        loss_of = (lambda output, target: criterion(*arrange(output, target))) if arrange else criterion
        expected = twin.train(model, config, loss_of, x, y)

        logged, weights = metrics(tmp_path / "run", "train"), load_file(last(tmp_path / "run"))
        assert [line["lr"] for line in logged] == pytest.approx([step["lr"] for step in expected], abs=1e-12)
        assert weights.keys() == model.state_dict().keys()
        loss_error = np.max([abs(a["loss"] - b["loss"]) for a, b in zip(logged, expected, strict=True)])
        weight_error = np.max(
            [(weights[name] - value).abs().max() for name, value in model.state_dict().items()]
        )
        print(f"\n{request.node.name}: loss error {loss_error:.1e}, weight error {weight_error:.1e}")
        assert loss_error < TOLERANCES[settings["precision"]]
        assert weight_error < TOLERANCES[settings["precision"]]

    return run


def cases(*sections: dict):
    return pytest.mark.parametrize("section", sections, ids=lambda s: "-".join([s["type"], *list(s)[1:]]))


@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_workload_in_float64(compare, name):
    workload = json.loads((ROOT / "bench" / "workloads" / f"{name}.json").read_text())
    compare(workload["model"]["layers"], normal(60, 1, 28, 28), labels(10, 60), optimizer={"type": "adamw"})


@pytest.mark.parametrize(("first", "second"), [("lstm", "gru"), ("gru", "lstm")])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_recurrent_layers(compare, first, second, bidirectional):
    sequence = layer(first, hidden_size=5, bidirectional=bidirectional, bias=False)
    state = layer(second, hidden_size=4, bidirectional=bidirectional, num_layers=2, output="last")
    compare([sequence, state, linear(3)], normal(50, 6, 3))


def test_smooth_network_in_float32(compare):
    def block(channels):
        return [
            conv2d(channels, padding=1, bias=False),
            layer("batch_norm"),
            layer("gelu"),
            layer("avg_pool2d", kernel_size=2),
        ]

    layers = [*block(16), *block(32), layer("flatten"), linear(64), layer("gelu"), linear(10)]
    train = {"precision": "fp32", "batch_size": 32}
    compare(layers, normal(300, 1, 28, 28), labels(10, 300), train=train, optimizer=SGD | {"lr": 0.02})


@cases(
    {"type": "sgd"},
    {"type": "sgd", "lr": 0.05, "momentum": 0.8, "dampening": 0.1, "weight_decay": 0.01},
    {"type": "sgd", "lr": 0.05, "momentum": 0.9, "nesterov": True},
    {"type": "adam"},
    {"type": "adam", "lr": 0.01, "betas": [0.8, 0.9], "eps": 1e-4, "weight_decay": 0.1, "amsgrad": True},
    {"type": "adamw"},
    {"type": "adamw", "lr": 0.01, "betas": [0.8, 0.9], "eps": 1e-4, "weight_decay": 0.1, "amsgrad": True},
    {"type": "rmsprop"},
    {"type": "rmsprop", "lr": 0.003, "alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1},
    {"type": "adagrad"},
    {"type": "adagrad", "lr": 0.1, "lr_decay": 0.05, "initial_accumulator_value": 0.1, "weight_decay": 0.1},
)
def test_optimizer(compare, section):
    compare(optimizer=section)


@pytest.mark.filterwarnings("ignore:The epoch parameter")
@cases(
    {"type": "constant", "warmup_steps": 5},
    {"type": "step", "step_size": 4, "gamma": 0.5, "warmup_steps": 3},
    {"type": "linear", "warmup_steps": 4, "min_lr": 0.01},
    {"type": "cosine"},
    {"type": "cosine", "warmup_steps": 6, "min_lr": 0.005},
)
def test_schedule(compare, section):
    compare(schedule=section)


def test_groups_follow_the_schedule_and_the_first_match_wins(compare):
    groups = [{"match": "*.bias", "weight_decay": 0}, {"match": "2.*", "lr": 0.002, "betas": [0.5, 0.9]}]
    optimizer = {"type": "adamw", "lr": 0.02, "weight_decay": 0.3, "groups": groups}
    compare(optimizer=optimizer, schedule={"type": "cosine"})


def test_clipping(compare):
    compare(train={"clip_grad_norm": 0.3})


def test_frozen_layer_gets_no_update_and_no_decay(compare, tmp_path):
    compare(freeze=["0.*"], optimizer={"type": "adamw", "lr": 0.01, "weight_decay": 0.5})
    assert all(name.startswith("2.") for name in load_file(last(tmp_path / "run", "optimizer.safetensors")))


def test_batch_norm_with_held_statistics_trains_as_in_eval_mode(compare):
    block = [conv2d(4, padding=1), layer("batch_norm"), layer("relu")]
    layers = [*block, layer("max_pool2d", kernel_size=2), *block, layer("flatten"), linear(3)]
    compare(layers, normal(50, 1, 6, 6) + 1, freeze=["1.running_*"])


@pytest.mark.parametrize("slices", [3, 4, 100])
def test_accumulation_gives_the_gradient_of_the_whole_batch(compare, slices):
    targets = labels(3, 50)
    targets[[0, 1, 2, 9, 20]] = -100  # The first slice of the first batch has nothing but these.
    loss = {"type": "cross_entropy", "weight": [0.2, 1, 3]}
    compare(targets=targets, loss=loss, train={"accumulation_steps": slices, "clip_grad_norm": 1})


def test_cross_entropy_options(compare):
    compare(loss={"type": "cross_entropy", "weight": [0.5, 1, 2], "label_smoothing": 0.1, "ignore_index": 1})


def test_cross_entropy_on_probabilities(compare):
    probabilities = torch.from_numpy(normal(50, 3, seed=2)).softmax(1).numpy()
    compare(targets=probabilities, loss={"type": "cross_entropy", "weight": [0.5, 1, 2]})


def test_labels_saved_as_a_column_of_floats(compare):
    targets = labels(3, 50, 1).astype(np.float32)
    compare(targets=targets, loss={"type": "cross_entropy"}, arrange=lambda out, y: (out, y[:, 0].long()))


@cases(
    {"type": "mse"},
    {"type": "l1"},
    {"type": "huber", "delta": 0.5},
    {"type": "smooth_l1", "beta": 0.5},
    {"type": "bce_with_logits", "pos_weight": [1, 2, 0.5], "weight": [2, 1, 1]},
)
def test_pointwise_loss(compare, section):
    compare(targets=(normal(50, 3, seed=2) > 0).astype(np.float32), loss=section)


@pytest.mark.parametrize(
    ("targets", "loss"), [(normal(50, seed=2), "mse"), (labels(2, 50), "bce_with_logits")]
)
def test_default_loss_pairs_a_single_output_with_flat_targets(compare, targets, loss):
    compare([linear(1)], targets=targets, expect_loss=loss, arrange=lambda out, y: (out[:, 0], y.double()))


@pytest.mark.parametrize("sparse", [False, True])
def test_label_for_each_token(compare, sparse):
    # As many positions as classes, so that the shapes alone do not say where the classes are.
    layers = [layer("embedding", num_embeddings=11, embedding_dim=4, sparse=sparse), linear(5)]
    compare(
        layers, labels(11, 50, 5), labels(5, 50, 5)[::-1], arrange=lambda out, y: (out.transpose(1, 2), y)
    )


def test_label_for_each_pixel(compare):
    compare([conv2d(5, padding="same")], normal(50, 2, 5, 5), labels(5, 50, 5, 5))
