"""Targets that do not suit the loss, and outputs that are no prediction."""

import numpy as np
import pytest

from runs import assert_mentions, labels, linear, normal, write_config
from user_data import predicted_rows, raw_outputs


@pytest.mark.parametrize(
    ("loss", "dtype", "bad"),
    [
        ("bce_with_logits", np.float32, 2),
        ("bce_with_logits", np.float16, -1),
        ("cross_entropy", np.float64, -0.25),
        ("cross_entropy", np.int64, 2),
    ],
)
def test_a_target_that_is_no_probability_is_refused(ramet, tmp_path, loss, dtype, bad):
    targets = np.eye(3, dtype=dtype)[labels(3, 50)]
    write_config(tmp_path, targets=targets, loss={"type": loss})
    ramet("check", "net.json")
    targets[7, 1] = bad
    np.save(tmp_path / "y.npy", targets)
    refusal = ramet("train", "net.json", status=2).stderr
    assert_mentions(refusal, "y.npy: sample 7 at [1]", f"target {bad},", "0 to 1")


@pytest.mark.parametrize("shape", [(50, 3), (50,)])
def test_real_targets_of_0_and_1_point_to_the_loss_that_suits_them(ramet, tmp_path, shape):
    targets = labels(2, *shape).astype(np.float32)
    layers = [linear(targets[0].size)]
    write_config(tmp_path, layers, targets=targets)
    assert_mentions(ramet("train", "net.json").stderr, "warning:", "mse", "bce_with_logits")
    for stated in ["mse", "bce_with_logits"]:
        assert not ramet("check", "net.json", "--set", f"loss.type={stated}").stderr
    write_config(tmp_path, layers, targets=targets / 2)
    assert not ramet("check", "net.json").stderr


def test_resnet_has_an_output_for_each_yes_or_no_label(ramet, tmp_path):
    write_config(tmp_path, inputs=normal(8, 1, 8, 8), targets=labels(2, 8, 3).astype(np.uint8))
    config = ramet.json("check", "net.json", "--set", "model.type=resnet")["config"]
    assert (config["model"]["num_classes"], config["loss"]["type"]) == (3, "bce_with_logits")


@pytest.mark.parametrize("output", ["out.csv", "out.npy"])
def test_an_output_that_is_not_finite_names_its_sample(ramet, tmp_path, output):
    inputs = normal(50, 6)
    write_config(tmp_path, [linear(3)], inputs, data={"normalize": {"mean": 0, "std": 0.01}})
    ramet("train", "net.json")
    inputs[21] = 3e38
    np.save(tmp_path / "new.npy", inputs)
    assert_mentions(ramet("predict", "run", "new.npy", "-o", output, status=2).stderr, "new.npy: sample 21:")
    assert not (tmp_path / output).exists()


def test_probabilities_near_1_keep_their_order(ramet, tmp_path):
    write_config(tmp_path, [linear(2, bias=False)], normal(50, 1), labels(2, 50, 2), train={"steps": 0})
    ramet("train", "net.json")
    np.save(tmp_path / "one.npy", np.ones((1, 1), np.float32))
    np.save(tmp_path / "sure.npy", np.float32([[20], [22], [24]]) / raw_outputs(ramet, "one.npy")[0, 0])
    doubts = [1 - float(row["probability_0"]) for row in predicted_rows(ramet, "sure.npy")]
    np.testing.assert_allclose(doubts, np.exp([-20, -22, -24]), rtol=1e-4)
