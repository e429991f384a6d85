"""Seeded random equations against PyTorch, in float64: results, gradients and refusals.

An equation has up to four operands, each with up to four of six letters and an ellipsis over up to two
dimensions. Sizes go from 0 to 4.
"""

import random

import pytest
import torch

from bridge import Bridge, RametError

LETTERS = "abcXYZ"


def random_case(rng: random.Random) -> tuple[str, list[list[int]]]:
    sizes = {name: rng.choices(range(5), [1, 6, 12, 12, 8])[0] for name in [*LETTERS, -1, -2]}
    parts, shapes = [], []
    for _ in range(rng.randint(1, 4)):
        own = {name: 1 if rng.random() < 0.15 else size for name, size in sizes.items()}
        part = rng.choices(LETTERS, k=rng.randint(0, 4))
        shape = [own[letter] for letter in part]
        if rng.random() < 0.3:
            place = rng.randint(0, len(part))
            part.insert(place, "...")
            shape[place:place] = [own[dim] for dim in range(-rng.randint(0, 2), 0)]
        parts.append(part)
        shapes.append(shape)
    space = rng.choice(["", " "])
    equation = f",{space}".join(space.join(part) for part in parts)
    if rng.random() < 0.7:
        names = sorted({"...", *(name for part in parts for name in part)})
        equation += f"{space}->{space}" + "".join(rng.sample(names, rng.randint(0, len(names))))
    return equation, shapes


def ours(bridge: Bridge, equation: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    bridge.call("clear")
    for operand in operands:
        bridge.borrow(operand.detach())
    bridge.call("einsum", equation)
    return [torch.from_dlpack(bridge.lend(number)) for number in range(len(operands) + 1)]


def theirs(equation: str, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    result = torch.einsum(equation, *operands)
    return [result.detach(), *torch.autograd.grad(result.square().sum(), operands)]


@pytest.mark.parametrize("spoiled", [False, True], ids=["valid", "spoiled"])
def test_random_equations_match_pytorch(spoiled):
    rng, bridge = random.Random(1), Bridge()
    torch.manual_seed(1)
    count, refused = 600, 0
    for _ in range(count):
        equation, shapes = random_case(rng)
        if spoiled:
            place = rng.randint(0, len(equation))
            equation = (
                equation[:place] + rng.choice(["", *"aZq.,->1 "]) + equation[place + rng.randint(0, 1) :]
            )
        operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
        try:
            expected = theirs(equation, operands)
        except RuntimeError:
            refused += 1
            with pytest.raises(RametError, match=r"^einsum: "):
                ours(bridge, equation, operands)
        else:
            actual = ours(bridge, equation, operands)
            torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9, msg=f"{equation} on {shapes}")
    assert count / 2 < refused < count if spoiled else refused == 0
