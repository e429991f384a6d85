"""LSTM and GRU against PyTorch and ONNX Runtime. The cases are in tests/nn/recurrent_cases.cpp."""

from functools import partial

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from conftest import BUILD, Program, needs_simulator, simulated
from onnx_judge import assert_agrees, checked_session, ports
from recording import Recording
from replicas import assert_runs_agree, assert_same_bytes
from runs import assert_mentions, last, layer, linear, normal, write_config

assert_same = partial(assert_close, rtol=1e-9, atol=1e-9)

DEEP = {"num_layers": 3, "batch_first": True, "dropout": 0.5, "bidirectional": True}
TWINS = {
    "lstm": nn.LSTM(3, 4),
    "gru": nn.GRU(3, 4),
    "lstm_deep": nn.LSTM(3, 7, **DEEP),
    "gru_deep": nn.GRU(3, 7, **DEEP),
    "lstm_lengths": nn.LSTM(3, 7, **DEEP),
    "gru_lengths": nn.GRU(3, 7, **DEEP),
    "lstm_unbatched": nn.LSTM(3, 4, num_layers=2, bias=False),
    "gru_unbatched": nn.GRU(3, 7, **DEEP),
    "lstm_cell": nn.LSTMCell(3, 4),
    "lstm_cell_unbatched": nn.LSTMCell(3, 4, bias=False),
    "gru_cell": nn.GRUCell(3, 4),
}
LAYERS = [
    layer("gru", hidden_size=5, num_layers=2, dropout=0.3),
    layer("lstm", hidden_size=6, num_layers=2, dropout=0.3, bidirectional=True, output="last"),
    linear(3),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recurrent")


@pytest.fixture(scope="module")
def ours(folder) -> Recording:
    return Recording(Program(BUILD / "tests" / "bin" / "recurrent_cases", folder))


def test_every_case_has_a_twin(ours):
    assert ours.entries("case") == set(TWINS)


@pytest.mark.parametrize("case", TWINS)
def test_module_matches_its_twin(ours, case):
    twin = TWINS[case].double().eval()
    twin.load_state_dict(ours.folder(f"case/{case}/state"))
    assert ours.metadata[case].splitlines() == [repr(twin), *twin.state_dict()]

    given = ours.folder(f"case/{case}/given")
    lengths = given.pop("lengths", None)
    x = given["x"].requires_grad_()
    state = [given[name].requires_grad_() for name in "hc" if name in given]
    state = tuple(state) if len(state) > 1 else next(iter(state), None)
    if lengths is None:
        results = twin(x, state)
    else:
        assert x.isnan().any()
        packed, final = twin(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False), state)
        results = pad_packed_sequence(packed, batch_first=True)[0], final
    results = tree_leaves(results)
    assert_same(ours.folder(f"case/{case}/result"), {str(i): value for i, value in enumerate(results)})

    sum((value + 1).square().sum() for value in results).backward()
    leaves = dict(twin.named_parameters()) | given
    assert_same(ours.folder(f"case/{case}/grad"), {name: value.grad for name, value in leaves.items()})


def test_initial_values_are_pytorchs(ours):
    torch.manual_seed(0)
    for name, expected in nn.LSTM(3, 400).state_dict().items():
        actual = ours[f"default/{name}"]
        assert_close(actual.aminmax(), expected.aminmax(), rtol=0.01, atol=0)
        assert_close(actual.std(), expected.std(), rtol=0.05, atol=0)


def test_a_language_model_follows_pytorch(ours):
    model = nn.ModuleDict(
        {"encoder": nn.Embedding(23, 10), "rnn": nn.LSTM(10, 12, 2), "decoder": nn.Linear(12, 23)}
    ).double()
    model.load_state_dict(ours.folder("lm/before"))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    text, state, losses, norms = ours["lm/text"], None, [], []
    for ids, targets in zip(text[:-1].split(7), text[1:].split(7), strict=True):
        optimizer.zero_grad()
        output, state = model.rnn(model.encoder(ids), state)
        state = tuple(part.detach() for part in state)
        losses.append(nn.functional.cross_entropy(model.decoder(output).flatten(0, 1), targets.flatten()))
        losses[-1].backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), 0.2))
        optimizer.step()
    assert len(losses) == 20
    assert max(norms) > 0.2
    assert_close(ours["lm/losses"], torch.stack(losses), rtol=0, atol=1e-8)
    assert_close(ours.folder("lm/after"), dict(model.state_dict()), rtol=0, atol=1e-8)


@pytest.mark.parametrize("case", ["lstm", "gru", "lstm_state", "gru_state"])
def test_onnx_has_a_node_for_each_layer_and_takes_any_sizes(ours, folder, case):
    file = folder / f"{case}.onnx"
    graph = onnx.load(file).graph
    assert [node.op_type for node in graph.node].count(case.split("_")[0].upper()) == 2
    assert "weight_hh_l1_reverse" in {tensor.name for tensor in graph.initializer}
    session = checked_session(file)
    assert ports(session.get_outputs())["output_0"] == ["batch", "time", 14]
    values = {name: value.numpy() for name, value in ours.folder(f"onnx/{case}").items()}
    outputs = session.run(None, {port.name: values[port.name] for port in session.get_inputs()})
    for port, theirs in zip(session.get_outputs(), outputs, strict=True):
        assert np.isfinite(theirs).all()
        assert_agrees(theirs, values[port.name])


def test_a_config_trains_alike_on_several_devices_and_across_a_stop(ramet, tmp_path):
    write_config(tmp_path, LAYERS, normal(50, 8, 4), train={"precision": "fp64"})
    ramet("train", "net.json")
    ramet("train", "net.json", "--devices", "cpu:0-2", "--output", "three")
    assert_runs_agree(tmp_path / "three", tmp_path / "run", 1e-9)
    for step in (9, 20):
        ramet("train", "net.json", "--output", "resumed", "--resume", "--stop-after", step)
    assert_same_bytes(tmp_path / "resumed", tmp_path / "run")


@needs_simulator
def test_a_gpu_replays_the_steps_as_a_graph_and_agrees_with_the_cpu(ramet, tmp_path):
    write_config(tmp_path, LAYERS, normal(48, 4, 4), train={"steps": 6}, optimizer={"type": "sgd", "lr": 0.5})
    ramet("train", "net.json", "--devices", "cpu")
    for graph in ("true", "false"):
        options = ("--devices", "cuda:0", "--output", graph, f"--set=train.cuda_graph={graph}")
        assert "warning" not in ramet("train", "net.json", *options, env=simulated()).stderr
    assert last(tmp_path / "true").read_bytes() == last(tmp_path / "false").read_bytes()
    assert_runs_agree(tmp_path / "true", tmp_path / "run", 1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_configs_export_gives_what_predict_does(ramet, tmp_path, precision):
    inputs = normal(50, 8, 4)
    write_config(tmp_path, LAYERS, inputs, train={"precision": precision})
    ramet("train", "net.json")
    ramet("predict", "run", "x.npy", "-o", "ours.npy")
    ramet("export", "run", "--format", "onnx", "-o", "model.onnx")
    session, ours = checked_session(tmp_path / "model.onnx"), np.load(tmp_path / "ours.npy")
    for batch in (1, 7):
        (theirs,) = session.run(None, {session.get_inputs()[0].name: inputs[:batch]})
        np.testing.assert_allclose(theirs, ours[:batch], atol=1e-5 if precision == "fp32" else 1e-2)


def test_check_shows_the_shapes_and_refuses_a_flat_input(ramet, tmp_path):
    write_config(tmp_path, LAYERS, normal(50, 8, 4))
    shapes = [entry["output_shape"] for entry in ramet.json("check", "net.json")["layers"]]
    assert shapes == [[8, 8, 5], [8, 12], [8, 3]]
    write_config(tmp_path, LAYERS, normal(50, 4))
    assert_mentions(ramet("check", "net.json", status=2).stderr, "model.layers[0]", "[N, T, F]")
