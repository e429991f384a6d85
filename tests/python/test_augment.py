"""Rotation, colour jitter, erasing, mixup and cutmix, against torchvision."""

import itertools

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from scipy import stats
from torchvision.transforms import InterpolationMode, v2

from conftest import needs_simulator, simulated
from image_data import batches, noise, save
from runs import assert_mentions, last, metrics
from user_data import classifier, weights, write_net

HEIGHT, WIDTH, COUNT = 9, 14, 6
PIXELS = np.stack([noise(WIDTH, HEIGHT, seed) for seed in range(COUNT)])
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2).double() / 255
LABELS = np.arange(COUNT) // 2
NORMALIZE = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}
FOLDER = {"type": "image_folder", "train": "photos", "size": [HEIGHT, WIDTH], "normalize": NORMALIZE}
ARRAYS = {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}, "normalize": NORMALIZE}
EVERYTHING = dict.fromkeys(
    ["random_resized_crop", "random_rotation", "color_jitter", "random_erasing", "mixup", "cutmix"], True
)
both_types = pytest.mark.parametrize("data", [FOLDER, ARRAYS], ids=["folder", "npy"])


@pytest.fixture(autouse=True)
def files(tmp_path):
    for i, pixels in enumerate(PIXELS):
        save(pixels, tmp_path / "photos" / str(LABELS[i]) / f"{i}.png")
    np.save(tmp_path / "x.npy", PIXELS)
    np.save(tmp_path / "y.npy", LABELS)


def normalized(images: torch.Tensor) -> np.ndarray:
    return v2.functional.normalize(images, **NORMALIZE).numpy()


def augmented(folder, data, steps=1, **augment) -> list[dict]:
    return batches(folder, data | {"augment": augment}, classifier(3), steps, precision="fp64")


@both_types
@pytest.mark.parametrize("degrees", [-31.0, 90.0])
def test_rotation(tmp_path, data, degrees):
    (batch,) = augmented(tmp_path, data, random_rotation={"degrees": [degrees, degrees]})
    expected = v2.functional.rotate(IMAGES, degrees, InterpolationMode.BILINEAR)
    np.testing.assert_allclose(batch["inputs"], normalized(expected), atol=1e-9)


@both_types
@pytest.mark.parametrize("amounts", [(1.3, 0.6, 1.7, -0.2), (0.8, 1.5, 0.3, 0.45)])
def test_colour_jitter_takes_torchvisions_changes_in_any_order(tmp_path, data, amounts):
    changes = dict(zip(["brightness", "contrast", "saturation", "hue"], amounts, strict=True))
    candidates = []
    for order in itertools.permutations(changes):
        images = IMAGES
        for name in order:
            images = getattr(v2.functional, f"adjust_{name}")(images, changes[name])
        candidates.append(normalized(images))
    orders = set()
    for batch in augmented(tmp_path, data, 4, color_jitter={name: [x, x] for name, x in changes.items()}):
        errors = abs(np.stack(candidates) - batch["inputs"]).max((2, 3, 4))
        assert errors.min(0).max() < 2e-5
        orders |= set(errors.argmin(0))
    assert len(orders) > 6


def test_a_lone_number_is_the_reach_of_a_factor(tmp_path):
    np.save(tmp_path / "x.npy", np.full((COUNT, 1, 2, 2), 0.25))
    data = {"type": "npy", "train": ARRAYS["train"], "channels": "first"}
    steps = augmented(tmp_path, data, 80, color_jitter={"brightness": 0.4})
    factors = np.concatenate([batch["inputs"][:, 0, 0, 0] * 4 for batch in steps])
    assert stats.kstest(factors, stats.uniform(0.6, 0.8).cdf).pvalue > 0.01


def test_colour_jitter_refuses_values_that_are_no_colours(ramet, tmp_path):
    np.save(tmp_path / "x.npy", PIXELS.astype(np.float32))
    write_net(tmp_path, ARRAYS | {"augment": {"color_jitter": True}}, classifier(3))
    assert_mentions(ramet("check", "net.json", status=2).stderr, "color_jitter", "from 0 to 1")


def box_of(changed: np.ndarray) -> tuple[int, int, int, int]:
    """The top, left, height and width of the marked pixels, which must fill that rectangle."""
    rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
    if len(rows) == 0:
        return 0, 0, 0, 0
    assert changed[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].all()
    return rows[0], columns[0], len(rows), len(columns)


@both_types
def test_erasing_draws_rectangles_as_torchvision_does(tmp_path, data):
    plain, ours = normalized(IMAGES), []
    for batch in augmented(tmp_path, data, 100, random_erasing={"p": 0.7}):
        changed = abs(batch["inputs"] - plain) > 1e-9
        assert not batch["inputs"][changed].any()
        ours += [box_of(each.any(0)) for each in changed]
    torch.manual_seed(0)
    theirs = [box_of(v2.RandomErasing(0.7)(torch.ones(1, HEIGHT, WIDTH))[0].numpy() == 0) for _ in ours]
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 0.01


def soft_targets(batch: dict) -> np.ndarray:
    share = batch["mixed_share"][:, None]
    return (1 - share) * np.eye(3)[batch["targets"]] + share * np.eye(3)[batch["mixed_targets"]]


def by_torchvision(transform, **params) -> tuple[np.ndarray, np.ndarray]:
    transform.make_params = lambda _: params
    images, targets = transform(torch.from_numpy(normalized(IMAGES)), torch.from_numpy(LABELS))
    return images.numpy(), targets.numpy()


@both_types
@pytest.mark.parametrize("alpha", [0.2, 2.0])
def test_mixup(tmp_path, data, alpha):
    steps = augmented(tmp_path, data, 200, mixup={"alpha": alpha})
    shares = [soft_targets(batch)[0, LABELS[0]] for batch in steps]
    assert stats.kstest(shares, stats.beta(alpha, alpha).cdf).pvalue > 0.01
    for batch, share in zip(steps[:10], shares, strict=False):
        images, targets = by_torchvision(v2.MixUp(num_classes=3), lam=share)
        np.testing.assert_allclose(batch["inputs"], images, atol=1e-9)
        np.testing.assert_allclose(soft_targets(batch), targets, atol=1e-6)
        assert (batch["targets"] == targets.argmax(1)).all()


def test_cutmix(tmp_path):
    ours = []
    for step, batch in enumerate(augmented(tmp_path, FOLDER, 300, cutmix=True)):
        top, left, height, width = box_of((abs(batch["inputs"] - normalized(IMAGES)) > 1e-9).any((0, 1)))
        ours.append(1 - height * width / (HEIGHT * WIDTH))
        if step < 10:
            box = (left, top, left + width, top + height)
            images, targets = by_torchvision(v2.CutMix(num_classes=3), box=box, lam_adjusted=ours[-1])
            np.testing.assert_allclose(batch["inputs"], images, atol=1e-9)
            np.testing.assert_allclose(soft_targets(batch), targets, atol=1e-6)
    torch.manual_seed(0)
    theirs = [v2.CutMix().make_params([IMAGES])["lam_adjusted"] for _ in ours]
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 0.01


def test_a_new_change_leaves_the_draws_of_the_others(tmp_path):
    old = {"random_resized_crop": True, "random_crop": {"padding": 1}, "horizontal_flip": True}
    (plain,) = augmented(tmp_path, FOLDER, **old)
    (erased,) = augmented(tmp_path, FOLDER, **old, random_erasing={"p": 1})
    kept = erased["inputs"] != 0
    assert 0.5 < kept.mean() < 1 and (erased["inputs"][kept] == plain["inputs"][kept]).all()


def test_the_loss_is_pytorchs_on_soft_targets(ramet, tmp_path):
    data = FOLDER | {"augment": {"mixup": True, "cutmix": True}, "shuffle": False}
    steps = batches(tmp_path, data, classifier(3), 4, precision="fp64")
    train = {"batch_size": COUNT, "steps": 4, "precision": "fp64", "log_every": 1, "accumulation_steps": 2}
    loss = {"type": "cross_entropy", "label_smoothing": 0.1}
    write_net(tmp_path, data, classifier(3), train=train, loss=loss, optimizer={"type": "sgd", "lr": 0.01})
    ramet("train", "net.json", "--set", "train.steps=0", "--output", "start")
    ramet("train", "net.json")

    w = {key: torch.tensor(x, requires_grad=True) for key, x in load_file(last(tmp_path / "start")).items()}
    optimizer = torch.optim.SGD(w.values(), lr=0.01)
    for batch, line in zip(steps, metrics(tmp_path / "run", "train"), strict=True):
        logits = torch.from_numpy(batch["inputs"]).flatten(1) @ w["1.weight"].T + w["1.bias"]
        expected = torch.nn.functional.cross_entropy(
            logits, torch.tensor(soft_targets(batch)), label_smoothing=0.1
        )
        assert line["loss"] == pytest.approx(expected.item(), rel=1e-10)
        optimizer.zero_grad()
        expected.backward()
        optimizer.step()


def test_a_partner_is_never_held_out_and_does_not_depend_on_the_replicas(tmp_path):
    data = FOLDER | {"validation": 0.2, "shuffle": True}
    (plain,) = batches(tmp_path, data, classifier(3))
    (mixed,) = batches(tmp_path, data | {"augment": {"mixup": True}}, classifier(3))
    share = mixed["mixed_share"][0]
    blends = [x * plain["inputs"] + (1 - x) * np.roll(plain["inputs"], 1, 0) for x in (share, 1 - share)]
    assert len(plain["inputs"]) == 5 and min(abs(mixed["inputs"] - blend).max() for blend in blends) < 1e-5

    # The last batch has one sample, so some replicas get none.
    whole, shared = (
        batches(tmp_path, data | {"augment": EVERYTHING}, classifier(3), 8, n, 4) for n in (1, 3)
    )
    np.testing.assert_equal(shared, whole)


def test_a_run_has_the_same_bits_on_any_devices_and_after_a_resume(ramet, tmp_path):
    train = {"batch_size": 5, "steps": 8, "virtual_replicas": 2, "accumulation_steps": 2}
    write_net(tmp_path, FOLDER | {"augment": EVERYTHING, "round_pixels": True}, classifier(3), train=train)
    ramet("train", "net.json", "--output", "whole", "--devices", "cpu")
    ramet("train", "net.json", "--stop-after", 3, "--devices", "cpu:0,cpu:1")
    ramet("train", "net.json", "--resume", "--devices", "cpu")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


@needs_simulator
def test_a_cuda_graph_takes_each_steps_share(ramet, tmp_path):
    train = {"batch_size": COUNT, "steps": 6, "log_every": 1}
    write_net(tmp_path, FOLDER | {"augment": EVERYTHING, "round_pixels": True}, classifier(3), train=train)
    ramet("train", "net.json", "--devices", "cpu", "--output", "host")
    done = ramet("train", "net.json", "--devices", "cuda:0", env=simulated())
    assert "without a CUDA graph" not in done.stderr
    losses = [[line["loss"] for line in metrics(tmp_path / run, "train")] for run in ("run", "host")]
    np.testing.assert_allclose(*losses, rtol=1e-3)
