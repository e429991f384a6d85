"""Every case of the op table against PyTorch, in float64: outputs, dtypes and gradients."""

import re

import pytest
import torch
import torch.nn.functional as F
from safetensors import safe_open

from conftest import ROOT

# These give no tensor, or a random one, and have tests of their own in tests/core.
TESTED_ELSEWHERE = {
    *("empty", "empty_like", "from_blob", "strided_blob", "tensor", "tensor_from"),
    *("rand", "rand_like", "randn", "randn_like", "randint", "randperm"),
}


@pytest.fixture
def recorded(test_program, tmp_path):
    test_program("record_op_table")("ops.safetensors")
    previous = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    with safe_open(tmp_path / "ops.safetensors", "pt") as file:
        cases = {number: (*text.split("\n"), {}) for number, text in file.metadata().items()}
        for key in file.keys():  # noqa: SIM118
            number, role = key.split("/")
            cases[number][-1][role] = file.get_tensor(key)
    yield list(cases.values())
    torch.set_default_dtype(previous)


def written(tensor, write):
    write(tensor)
    return tensor


def compare(expression, differentiable, tensors):
    inputs = {letter: tensors.get(letter) for letter in "abcde"}
    for letter in differentiable:
        inputs[letter].requires_grad_()
    expected = eval(
        expression, {"torch": torch, "F": F, "written": written, "ours": tensors["ours"], **inputs}
    )
    # Integers that become floats take the default dtype, which for Ramet is always float32.
    from_integers = tensors["ours"].dtype == torch.float32 and not tensors["a"].is_floating_point()
    torch.testing.assert_close(
        tensors["ours"], expected.float() if from_integers else expected, rtol=1e-9, atol=1e-10
    )
    assert expected.requires_grad == ("output_grad" in tensors)
    if expected.requires_grad:
        expected.backward(tensors["output_grad"])
        for letter in differentiable:
            torch.testing.assert_close(
                tensors.get(f"{letter}.grad"), inputs[letter].grad, rtol=1e-9, atol=1e-10
            )


def test_ops_match_pytorch(recorded):
    failures = []
    for name, expression, differentiable, tensors in recorded:
        try:
            compare(expression, differentiable, tensors)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)
    assert len(recorded) > 500


def test_every_public_op_is_in_the_table(recorded):
    headers = re.findall(r"<ramet/(.*)>", (ROOT / "core/ops.h").read_text())
    declarations = "".join((ROOT / header).read_text() for header in headers)
    public = set(re.findall(r"^(?:Tensor|ValuesAndIndices|LossTerms) (\w+)\(", declarations, re.MULTILINE))
    used = set(re.findall(r"(\w+)\(", " ".join(name for name, *_ in recorded)))
    assert len(public) > 100
    assert public - used - TESTED_ELSEWHERE == set()
