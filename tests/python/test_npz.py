"""The archives of `numpy.savez` as the data type npy."""

import numpy as np

from runs import assert_mentions, labels, normal
from user_data import classifier, raw_outputs, weights, write_net

X, Y = normal(20, 3), labels(2, 20)


def set_up(folder, train, output="run") -> None:
    write_net(folder, {"type": "npy", "train": train}, classifier(2), output=output)


def test_an_archive_gives_what_its_arrays_give(ramet, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    np.savez(tmp_path / "unnamed.npz", X, Y)
    np.savez_compressed(tmp_path / "usual.npz", labels=Y, X=np.asfortranarray(X), notes=["a"])
    np.savez(tmp_path / "parts.npz", x_train=X, y_train=Y, x_test=X[:4])
    set_up(tmp_path, {"inputs": "x.npy", "targets": "y.npy"})
    ramet("train", "net.json")
    named = {"inputs": "parts.npz/x_train", "targets": "parts.npz/y_train"}
    for index, train in enumerate(["unnamed.npz", "usual.npz", named]):
        set_up(tmp_path, train, f"run{index}")
        ramet("train", "net.json")
        assert weights(tmp_path / f"run{index}") == weights(tmp_path / "run")

    files = '--set=data.validation={"inputs": "x.npy", "targets": "y.npy"}'
    assert ramet.json("eval", "run", "usual.npz") == ramet.json("eval", "run", files)
    expected = raw_outputs(ramet, "x.npy")
    np.testing.assert_array_equal(raw_outputs(ramet, "usual.npz"), expected)
    np.testing.assert_allclose(raw_outputs(ramet, "parts.npz/x_test"), expected[:4], atol=1e-6)
    assert "trained on a table" in ramet("predict", "run", "x.npy", "--keep=id", status=2).stderr


def test_a_doubtful_or_broken_archive_is_refused(ramet, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "parts.npz", x_train=X, x_test=X)
    np.savez(tmp_path / "pickle.npz", x=np.array([{}]), y=Y)
    np.savez_compressed(tmp_path / "bomb.npz", x=np.zeros(65 << 20, "u1"), y=Y)
    np.savez(tmp_path / "good.npz", x=X, y=Y)
    good = (tmp_path / "good.npz").read_bytes()
    (tmp_path / "cut.npz").write_bytes(good[:-30])
    (tmp_path / "changed.npz").write_bytes(good.replace(X[5].tobytes(), X[6].tobytes()))
    for train, fragment in {
        "x.npy": "this is one array",
        "parts.npz": "as in parts.npz/x_train",
        "parts.npz/x": "the arrays are x_train, x_test",
        "pickle.npz": "pickled",
        "bomb.npz": "100 times its size",
        "cut.npz": "cut off",
        "changed.npz": "corrupt",
    }.items():
        set_up(tmp_path, train)
        assert_mentions(ramet("check", "net.json", status=2).stderr, train.split("/")[0], fragment)
