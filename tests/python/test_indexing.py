"""Random subscripts against PyTorch, in float64: what they read and write, the gradients, and the errors."""

import pytest
import torch
from safetensors import safe_open


@pytest.fixture
def cases(test_program, tmp_path):
    test_program("record_indexing")("cases.safetensors")
    with safe_open(tmp_path / "cases.safetensors", "pt") as file:
        found = {number: (text, {}) for number, text in file.metadata().items()}
        for key in file.keys():  # noqa: SIM118
            number, role = key.split("/")
            found[number][1][role] = file.get_tensor(key)
    return list(found.values())


def assert_same(ours, theirs):
    assert ours.shape == theirs.shape
    assert torch.allclose(ours, theirs, rtol=1e-12, atol=1e-12)


def check_result(ours, role, function):
    x, values = (ours[name].clone().requires_grad_() for name in ("x", "values"))
    result = function(x, values)
    assert_same(ours[role], result)
    assert_same(ours[f"{role}.plain"], result)
    result.backward(ours[f"{role}.seed"])
    for name, tensor in ("x", x), ("values", values):
        if tensor.grad is not None:
            assert_same(ours[f"{role}.{name}.grad"], tensor.grad)


def check(subscripts, refusal, ours):
    shape, count = ours["x"].shape, ours["x"].numel()
    try:
        positions = torch.arange(count).view(shape)[subscripts]
    except IndexError:
        assert refusal
        return
    if refusal:
        # PyTorch looks at no index if the result is empty.
        assert positions.numel() == 0
        assert "out of range" in refusal
        return
    flat = positions.flatten()

    def assign(x, values):
        y = x.clone()
        y[subscripts] = values
        return y

    def assign_in_order(x, values):
        """Where an index repeats, PyTorch leaves open which value stays, and gives each a gradient."""
        last = {position: i for i, position in enumerate(flat.tolist())}
        staying = values.expand(positions.shape).flatten()[list(last.values())]
        return x.flatten().index_copy(0, torch.tensor(list(last)), staying).view(shape)

    def add(x, values):
        return x.flatten().index_add(0, flat, values.expand(positions.shape).flatten()).view(shape)

    check_result(ours, "read", lambda x, _: x[subscripts])
    check_result(ours, "put", assign if len(flat.unique()) == len(flat) else assign_in_order)
    check_result(ours, "add", add)
    assert_same(ours["number"], assign(ours["x"], 0.5))


def test_subscripts_match_pytorch(cases):
    failures = []
    for text, ours in cases:
        code, _, refusal = text.partition("\n")
        try:
            check(eval(code, dict(ours)), refusal, ours)
        except (AssertionError, RuntimeError) as error:
            failures.append(f"{list(ours['x'].shape)} {text}: {error}")
    assert not failures, "\n".join(failures)
    assert 20 < sum("\n" in text for text, _ in cases) < len(cases) / 4
