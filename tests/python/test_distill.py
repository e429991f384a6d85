"""The task `distill` against the same loss written in PyTorch."""

import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import hugging_face as hf
from conftest import needs_simulator, simulated
from runs import assert_mentions, labels, last, layer, linear, metrics, normal, write_config

INPUTS = normal(24, 6).astype(np.float64)
TASK = {"type": "distill", "teacher": "teacher", "temperature": 3, "alpha": 0.7}


def kl(student, teacher):
    return F.kl_div(student.log_softmax(-1), teacher.log_softmax(-1), log_target=True, reduction="none").sum(
        -1
    )


def loss_of_classes(student, teacher, truth):
    return (
        0.3 * F.cross_entropy(student, truth) + 0.7 * 9 * kl(student / 3, teacher / 3)[truth != -100].mean()
    )


def loss_of_answers(student, teacher, truth):
    pair = lambda logits: torch.stack([torch.zeros_like(logits), logits / 3], -1)  # noqa: E731
    return (
        0.3 * F.binary_cross_entropy_with_logits(student, truth.double())
        + 0.7 * 9 * kl(pair(student), pair(teacher)).mean()
    )


def loss_of_values(student, teacher, truth):
    return 0.3 * F.mse_loss(student, truth) + 0.7 * F.mse_loss(student, teacher)


def train_teacher(ramet, targets, **sections):
    layers = [linear(9), layer("batch_norm"), layer("dropout"), linear(3)]
    write_config(ramet.folder, layers, INPUTS, targets, optimizer={"lr": 0.05}, output="teacher", **sections)
    ramet("train", "net.json")


def write_student(folder, targets, outputs=3, **sections):
    train = {"batch_size": 24, "steps": 5, "precision": "fp64"}
    write_config(
        folder,
        [linear(outputs)],
        INPUTS,
        targets,
        task=TASK,
        optimizer={"type": "sgd", "lr": 0.2},
        train=train,
        **sections,
    )


@pytest.mark.parametrize(
    ("targets", "loss"),
    [
        (np.where(np.arange(24) % 5 == 0, -100, labels(3, 24)), loss_of_classes),
        (labels(2, 24, 3), loss_of_answers),
        (normal(24, 3, seed=2).astype(np.float64), loss_of_values),
    ],
)
def test_it_takes_pytorchs_steps_on_any_number_of_devices(ramet, tmp_path, targets, loss):
    train_teacher(ramet, targets)
    ramet("predict", "teacher", "x.npy", "-o", "taught.npy", "--set=train.precision=fp64")
    write_student(tmp_path, targets)
    ramet("train", "net.json", "--output=start", "--set=train.steps=0")
    ramet("train", "net.json")
    ramet("train", "net.json", "--output=split", "--devices=cpu:0-2", "--set=train.accumulation_steps=2")

    student = torch.nn.Sequential(torch.nn.Linear(6, 3)).double()
    student.load_state_dict(load_file(last(tmp_path / "start")))
    optimizer = torch.optim.SGD(student.parameters(), lr=0.2)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(
            loss(
                student(torch.tensor(INPUTS)),
                torch.tensor(np.load(tmp_path / "taught.npy")),
                torch.tensor(targets),
            )
        )
        losses[-1].backward()
        optimizer.step()
    for run in ["run", "split"]:
        torch.testing.assert_close(load_file(last(tmp_path / run)), student.state_dict(), rtol=0, atol=1e-10)
        assert metrics(tmp_path / run, "train")[0]["loss"] == pytest.approx(sum(losses).item() / 5)


def test_the_run_needs_its_teacher_only_to_train_and_notices_another(ramet, tmp_path):
    train_teacher(ramet, labels(3, 24))
    write_student(tmp_path, labels(3, 24), data={"validation": {"inputs": "x.npy", "targets": "y.npy"}})
    ramet("train", "net.json", "--output=whole")
    ramet("train", "net.json", "--stop-after=2")
    assert not last(tmp_path / "run", "task.safetensors").exists()

    shutil.move(tmp_path / "teacher", tmp_path / "moved")
    ramet("predict", "run", "x.npy", "-o", "out.npy")
    plain = F.cross_entropy(torch.tensor(np.load(tmp_path / "out.npy")), torch.tensor(labels(3, 24)))
    assert ramet.json("eval", "run")["loss"] == pytest.approx(plain.item())
    assert_mentions(ramet("train", "net.json", "--resume", status=2).stderr, "task.teacher", "no such run")
    assert (
        "teacher, have changed"
        in ramet("train", "net.json", "--resume", "--set=task.teacher=whole", status=2).stderr
    )
    ramet("train", "net.json", "--resume", "--set=task.teacher=moved")
    assert last(tmp_path / "run").read_bytes() == last(tmp_path / "whole").read_bytes()


def write_table(file, rows, shift=0):
    x = normal(rows, 2, seed=rows)
    lines = [f"{a + shift},{b},{'up' if b > 0 else 'down'}\n" for a, b in x]
    file.write_text("a,b,way\n" + "".join(lines))


def test_the_student_takes_the_teachers_preprocessing(ramet, tmp_path):
    write_table(tmp_path / "old.csv", 60)
    write_table(tmp_path / "new.csv", 90, shift=5)
    base = {
        "model": {"type": "sequential", "layers": [linear(2)]},
        "data": {"type": "csv", "train": "old.csv", "target": "way"},
    }
    (tmp_path / "net.json").write_text(json.dumps(base))
    ramet("train", "net.json", "--output=teacher")
    ramet("train", "net.json", "--output=other", "--set=data.train=new.csv")
    student = ["net.json", "--set=data.train=new.csv", "--set", f"task={json.dumps(TASK)}"]
    assert ramet.json("check", *student)["preprocessing"] == ramet.json("check", "net.json")["preprocessing"]
    error = ramet("check", *student, "--set=init.weights=other", status=2).stderr
    assert_mentions(error, "task.teacher", "another encoding")
    error = ramet("check", *student, "--set=data.ignore=a", status=2).stderr
    assert 'task.teacher needs the column "a"' in error
    assert "init." not in error


def test_a_teacher_of_another_shape_is_refused(ramet, tmp_path):
    train_teacher(ramet, labels(3, 24))
    write_student(tmp_path, labels(3, 24), outputs=4)
    assert_mentions(ramet("check", "net.json", status=2).stderr, "task.teacher", "[3]", "[4]")


def test_a_folder_teaches_a_new_language_model_in_its_tokens(ramet, tmp_path):
    teacher = hf.save_model(tmp_path / "teacher", "llama")
    (tmp_path / "text.txt").write_text("the cat sat on the mat, and the dog did not. " * 9)
    config = {
        "model": {
            "type": "gpt2",
            "n_layer": 1,
            "n_head": 2,
            "n_embd": 16,
            "vocab_size": teacher.config.vocab_size,
        },
        "task": TASK | {"alpha": 1, "temperature": 1},
        "data": {"type": "text", "train": "text.txt", "context": 8},
        "optimizer": {"lr": 0.01},
        "train": {"batch_size": 8, "steps": 60, "log_every": 10},
        "output": "run",
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json", "--stop-after=30")
    ramet("train", "net.json", "--resume")
    lines = metrics(tmp_path / "run", "train")
    assert lines[-1]["distill_loss"] == pytest.approx(lines[-1]["loss"])
    assert lines[-1]["loss"] < 0.7 * lines[0]["loss"]
    ramet("export", "run", "--format=hf", "-o", "student")
    assert hf.load_model(tmp_path / "student").config.model_type == "gpt2"
    tokenizers = [
        json.loads((tmp_path / name / "tokenizer.json").read_text()) for name in ("student", "teacher")
    ]
    assert tokenizers[0]["model"]["vocab"] == tokenizers[1]["model"]["vocab"]
    assert "tokenizer" in ramet("check", "net.json", "--set=data.tokenizer=bytes", status=2).stderr


@needs_simulator
def test_a_gpu_replays_it_as_a_graph(ramet, tmp_path):
    train_teacher(ramet, labels(3, 24))
    write_student(tmp_path, labels(3, 24))
    ramet("train", "net.json", "--devices=cpu")
    done = ramet("train", "net.json", "--devices=cuda:0", "--output=gpu", env=simulated(devices=1))
    assert "without a CUDA graph" not in done.stderr
    torch.testing.assert_close(load_file(last(tmp_path / "gpu")), load_file(last(tmp_path / "run")))
