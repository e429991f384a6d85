"""ONNX Runtime computes what we do, for the op table and for modules that are exported from C++."""

import re

import numpy as np
import onnx
import pytest
from safetensors import safe_open

from conftest import BUILD, Program
from onnx_judge import assert_agrees, checked_session, ports

# Why the export may refuse a case of the op table.
REFUSALS = {
    "sparse_coo_tensor": "has no mapping",
    r"nonzero|masked_select|repeat_interleave\(a, b": "the size of its result depends on values",
    "cumprod": "integers",
    "conv": "the kernel's size varies",
    "split|unbind|chunk": "one graph cannot serve",
}


def export(folder, group):
    """The cases of tests/onnx/cases.cpp by file name: a description, and the ports of each run."""
    Program(BUILD / "tests" / "bin" / "onnx_cases", folder)(group, timeout=600)
    with safe_open(folder / "cases.safetensors", "np") as file:
        cases = {name: (description, {}) for name, description in file.metadata().items()}
        for key in file.keys():  # noqa: SIM118
            name, run, port = key.split("/")
            cases[name][1].setdefault(run, {})[port] = file.get_tensor(key)
    return cases


def check(file, description, runs):
    code, _, refusal = description.partition("\n")
    if refusal:
        assert any(re.search(op, code) and reason in refusal for op, reason in REFUSALS.items())
        return
    session = checked_session(file)
    assert runs
    for ours in runs.values():
        outputs = session.run(None, {port.name: ours[port.name] for port in session.get_inputs()})
        for port, theirs in zip(session.get_outputs(), outputs, strict=True):
            if "dropout" in code:  # The runtime draws other masks.
                assert theirs.shape == ours[port.name].shape
            else:
                assert_agrees(theirs, ours[port.name], rtol=1e-6)


def check_all(folder, cases):
    failures = []
    for name, (description, runs) in cases.items():
        try:
            check(folder / f"{name}.onnx", description, runs)
        except Exception as error:
            failures.append(f"{description}: {str(error)[:400]}")
    assert not failures, "\n".join(failures)


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    return folder, export(folder, "modules")


def test_the_op_table_with_fixed_and_dynamic_sizes(tmp_path):
    cases = export(tmp_path, "ops")
    check_all(tmp_path, cases)
    exported = [description for description, runs in cases.values() if runs]
    dynamic = sum("dynamic" in description for description in exported)
    print(f"\n{len(exported)} graphs, {dynamic} of them dynamic; {len(cases) - len(exported)} refused")
    assert dynamic > 300
    assert len(exported) - dynamic > 300


def test_modules_at_other_batches_and_lengths(modules):
    check_all(*modules)


def test_ports_weights_and_metadata_keep_their_names(modules):
    file = modules[0] / "tagger.onnx"
    session, tokens = checked_session(file), ["batch", "sequence"]
    assert ports(session.get_inputs()) == {"ids": tokens, "padding": tokens}
    assert ports(session.get_outputs()) == {"logits": [*tokens, 50], "tags": tokens, "echo": tokens}
    assert session.get_modelmeta().custom_metadata_map == {"author": "Zoë"}
    weights = {tensor.name for tensor in onnx.load(file).graph.initializer}
    assert {"embed.weight", "head.bias", "positions"} <= weights
    assert "head.weight" not in weights  # It is tied.
    assert not file.with_suffix(".onnx.data").exists()


def test_large_weights_go_to_external_data(modules):
    graph = onnx.load(modules[0] / "external.onnx", load_external_data=False).graph
    places = {t.name: {e.key: e.value for e in t.external_data} for t in graph.initializer if t.external_data}
    assert set(places) == {"embed.weight", "attend.in_proj_weight", "attend.out_proj.weight", "positions"}
    assert all(
        p["location"] == "external.onnx.data" and int(p["offset"]) % 4096 == 0 for p in places.values()
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_weights_are_stored_in_the_dtype_asked_for(modules, dtype):
    stored = {t.name: t.data_type for t in onnx.load(modules[0] / f"{dtype}.onnx").graph.initializer}
    assert stored["embed.weight"] == getattr(onnx.TensorProto, dtype.upper())


def test_random_ops_keep_their_distributions(modules):
    (draws,) = checked_session(modules[0] / "random.onnx").run(
        None, {"x": np.zeros((500, 500, 4), np.float32)}
    )
    draws = draws.reshape(5, -1).astype(np.float64)
    np.testing.assert_allclose(draws.mean(1), [0, 0.5, 5, 3, 1], atol=0.05)
    np.testing.assert_allclose(draws.var(1), [2, 1 / 12, 3, 4, 0.25], rtol=0.05)


def test_draws_follow_their_probabilities(modules):
    p = np.array([0.5, 0, 0.1, 0.4])
    session = checked_session(modules[0] / "draws.onnx")
    (draws,) = session.run(None, {"x": np.broadcast_to(p, (200, 200, 4)).astype(np.float32)})
    np.testing.assert_allclose(draws[:, :8].mean(0), [*p, *[0.25] * 4], atol=0.015)
    in_turn = np.outer(p / (1 - p), p) * (1 - np.eye(4))
    for column, expected in ((8, in_turn), (10, np.outer(p, p))):
        pairs = np.bincount(4 * draws[:, column] + draws[:, column + 1], minlength=16).reshape(4, 4)
        np.testing.assert_allclose(pairs / len(draws), expected, atol=0.015)
        assert not pairs[expected == 0].any()
