"""What the CLI says is safe to show, short, and about the right thing."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from runs import assert_mentions, layer, linear, write_config
from user_data import classifier, write_net

# They clear the screen, set the title, ring, return the cursor, and write from right to left.
CODES = "\x1b[2J\x1b]0;x\x07\x9b31m\x08\x7f\u202e"
OBEYED = set("\x1b\x07\x9b\x08\x7f\u202e")


def shown(done: subprocess.CompletedProcess) -> str:
    text = done.stdout + done.stderr
    assert not OBEYED & set(text), repr(text)
    return text


def on_a_terminal(ramet, *arguments) -> str:
    reader, terminal = pty.openpty()
    options = {"cwd": ramet.folder, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen(ramet.command(*arguments), stdout=terminal, stderr=terminal, **options) as process:
        os.close(terminal)
        output = b""
        try:
            while chunk := os.read(reader, 4096):
                output += chunk
        except OSError:  # Linux ends a terminal's output with EIO.
            pass
    os.close(reader)
    assert process.returncode == 0, output
    return output.decode()


def test_names_in_a_table_stay_text(ramet, tmp_path):
    classes = [f"a{CODES}z", "two\nlines"]
    rows = [f'u{i % 3}{CODES}z,"{classes[i % 2]}"' for i in range(40)] + [f',"{classes[0]}"']
    (tmp_path / f"t{CODES}.csv").write_text("\n".join([f"x{CODES}z,y{CODES}z", *rows]))
    done = ramet("init", "table", "--data", f"t{CODES}.csv")
    assert json.loads(done.stdout)["data"]["target"] == f"y{CODES}z"
    (tmp_path / "net.json").write_text(done.stdout)
    shown(done)
    assert "x\\u001b[2J" in shown(ramet("check", "net.json"))
    assert "warning" in shown(ramet("train", "net.json", "--output", f"run{CODES}"))
    assert "\ntwo\\u000alines " in shown(ramet("eval", f"run{CODES}"))
    done = ramet("eval", f"run{CODES}", "--json")
    shown(done)
    assert [entry["name"] for entry in json.loads(done.stdout)["classes"]] == classes
    shown(ramet("inspect", f"run{CODES}"))
    shown(ramet("predict", f"run{CODES}", f"t{CODES}.csv", "-o", f"out{CODES}.csv"))
    shown(ramet("check", "net.json", "--set", f"data.k{CODES}=1", status=2))

    # The progress bar has codes of its own.
    output = on_a_terminal(ramet, "train", "net.json", "--output", "again")
    assert_mentions(output, "\r\x1b[K", "warning")
    assert not OBEYED & set(output.replace("\r\x1b[K", ""))


def test_names_of_folders_and_tensors_stay_text(ramet, tmp_path):
    for name in [f"a{CODES}", "b"]:
        (tmp_path / "images" / name).mkdir(parents=True)
        Image.new("RGB", (4, 4), (len(name), 0, 0)).save(tmp_path / "images" / name / "1.png")
    data = {"type": "image_folder", "train": "images", "validation": "images", "size": 4}
    write_net(tmp_path, data, classifier(2))
    shown(ramet("train", "net.json"))
    assert "a\\u001b[2J" in shown(ramet("eval", "run"))

    save_file({f"w{CODES}": np.zeros(1)}, tmp_path / "w.safetensors", {f"k{CODES}": CODES})
    assert "w\\u001b[2J" in shown(ramet("inspect", "w.safetensors"))
    shown(ramet("train", "net.json", "--output", "other", "--set", "init.weights=w.safetensors", status=2))


def test_generated_text_is_escaped_for_a_terminal_only(ramet, tmp_path):
    (tmp_path / "text.txt").write_text("some words to learn " * 20)
    data = {"type": "text", "train": "text.txt", "context": 8}
    write_net(tmp_path, data, [layer("embedding", embedding_dim=4), linear(256)], train={"steps": 0})
    ramet("train", "net.json")
    arguments = ["generate", "run", "--prompt", CODES, "--max-tokens", 0]
    assert ramet(*arguments).stdout == CODES + "\n"
    assert "\n\\u001b[2J\\u001b]0;x\\u0007\\u009b" in on_a_terminal(ramet, *arguments)


@pytest.mark.parametrize(
    ("assignment", "offer"),
    [
        ("model.layers.0.type=mamba", None),
        ("model.layers.0.type=rnn", None),
        ("early_stopping.metric=1", None),
        ("optimizer.type=lion", None),
        ("lr=1", None),
        ("loss.type=mae", None),
        ("optimizer.type=sdg", "sgd"),
        ("model.layers.0.type=BatchNorm2d", "batch_norm"),
        ("train.num_epochs=1", "epochs"),
        ("train.precision=float32", "fp32"),
        ("data.val=0.1", "validation"),
        ("optimizer.wd=0", "weight_decay"),
        ("model.layers.0.type=MaxPooling2D", "max_pool2d"),
    ],
)
def test_only_a_near_name_is_offered(ramet, tmp_path, assignment, offer):
    write_config(tmp_path)
    error = ramet("check", "net.json", "--set", assignment, status=2).stderr
    assert " are: " in error
    assert f'did you mean "{offer}' in error if offer else "did you mean" not in error


def test_a_mismatch_of_all_tensors_gives_the_count_and_the_first_few(ramet, tmp_path):
    write_config(tmp_path, [linear(3)] * 100, init={"weights": "w.safetensors"})
    tensors = {f"{i}.weight": np.zeros((1, 1), np.float32) for i in range(100)}
    save_file(tensors | {f"other.{i}": np.zeros(1) for i in range(70)}, tmp_path / "w.safetensors")
    error = ramet("train", "net.json", status=2).stderr
    assert_mentions(error, "0.weight has the shape [1, 1]", "missing: 0.bias, 1.bias", "70 in all")
    assert error.count("100 in all") == 2
    assert len(error) < 1000


@pytest.mark.parametrize(
    ("data", "fragments"),
    [
        ({"type": "csv", "train": "t.csv", "target": "y"}, ["data.type", "ids", "jsonl"]),
        ({"type": "synthetic", "shape": [3, 4, 4], "classes": 2}, ["data.type", "ids", "jsonl"]),
        ({"type": "npy", "train": {"inputs": "x.npy", "targets": "x.npy"}}, ["[N, T]", "[8, 2, 2]"]),
    ],
    ids=["csv", "synthetic", "npy"],
)
def test_a_pretrained_model_is_not_blamed_for_data_that_does_not_suit_it(ramet, tmp_path, data, fragments):
    np.save(tmp_path / "x.npy", np.zeros((8, 2, 2), np.int64))
    (tmp_path / "t.csv").write_text("x,y\n1,a\n2,b\n")
    (tmp_path / "model").mkdir()
    settings = {"model_type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 4, "vocab_size": 9}
    (tmp_path / "model" / "config.json").write_text(json.dumps(settings))
    write_net(tmp_path, data, [], model={"type": "pretrained", "path": "model"})
    error = ramet("check", "net.json", status=2).stderr
    assert_mentions(error, "net.json", *fragments)
    assert "config.json" not in error
