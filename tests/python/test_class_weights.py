"""Class weights that are `balanced` or given by name."""

import json

import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from runs import assert_mentions, linear, write_config
from user_data import classifier, weights, write_net

KINDS = np.array(["cat"] * 20 + ["dog"] * 7 + ["emu"] * 3)


def set_up(folder, weight, **sections) -> None:
    (folder / "t.csv").write_text(
        "size,kind\n" + "".join(f"{i % 11},{kind}\n" for i, kind in enumerate(KINDS))
    )
    (folder / "other.csv").write_text("size,kind\n1,emu\n2,emu\n3,cat\n")
    data = {"type": "csv", "train": "t.csv", "validation": "other.csv", "target": "kind"}
    write_net(folder, data, classifier(3), loss={"type": "cross_entropy", "weight": weight}, **sections)


def stored_loss(folder) -> dict:
    return json.loads((folder / "run/config.json").read_text())["loss"]


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        ("balanced", list(compute_class_weight("balanced", classes=np.unique(KINDS), y=KINDS))),
        ({"emu": 5, "cat": 0.5}, [0.5, 1, 5]),
    ],
)
def test_they_train_and_resume_as_their_numbers_do(ramet, tmp_path, weight, expected):
    set_up(tmp_path, expected, output="listed")
    ramet("train", "net.json")
    set_up(tmp_path, weight)
    ramet("train", "net.json", "--stop-after", 5)
    ramet("train", "net.json", "--resume")
    assert stored_loss(tmp_path)["weight"] == pytest.approx(expected)
    assert weights(tmp_path / "run") == weights(tmp_path / "listed")
    (tmp_path / "t.csv").unlink()
    assert ramet.json("eval", "run")["loss"] == ramet.json("eval", "listed")["loss"]
    refusal = ramet("eval", "run", "--set", "loss.weight=balanced", status=2).stderr
    assert_mentions(refusal, "needs the training data")


def test_a_wrong_name_is_refused_with_the_nearest(ramet, tmp_path):
    set_up(tmp_path, {"dogs": 2})
    assert_mentions(ramet("check", "net.json", status=2).stderr, "loss.weight.dogs", "no such class", '"dog"')


def test_ignored_and_absent_labels_do_not_count(ramet, tmp_path):
    loss = {"type": "cross_entropy", "weight": "balanced"}
    write_config(tmp_path, targets=np.array([0] * 30 + [2] * 10 + [-100] * 10), loss=loss)
    ramet("train", "net.json")
    assert stored_loss(tmp_path)["weight"] == pytest.approx([2 / 3, 1, 2])


def test_each_answer_is_balanced_by_itself(ramet, tmp_path):
    targets = (np.arange(50)[:, None] < [10, 40, 0]).astype(np.float32)
    loss = {"type": "bce_with_logits", "pos_weight": "balanced"}
    write_config(tmp_path, [linear(3)], targets=targets, loss=loss)
    ramet("train", "net.json")
    assert stored_loss(tmp_path)["pos_weight"] == [4, 0.25, 1]
