"""Optimizers that are written as rules: `muon`, and the Lion of examples/gan.cpp."""

from fnmatch import fnmatchcase

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import twin
from conftest import BUILD, ROOT, Program, needs_simulator, simulated
from live_runs import assert_equals_unbroken
from runs import assert_mentions, conv2d, labels, last, layer, linear, normal, write_config

STEPS = 6
LAYERS = [
    conv2d(4),
    layer("tanh"),
    layer("conv_transpose2d", out_channels=12, kernel_size=2),
    layer("flatten"),
    linear(6),
    layer("tanh"),
    linear(20),
    layer("layer_norm"),
    linear(18),
    linear(3),
]
HIDDEN = {"0.weight", "2.weight", "4.weight", "6.weight", "8.weight"}
TRANSPOSED = "2.weight"
IMAGES = normal(8 * STEPS, 2, 4, 4)
# The iteration magnifies rounding errors outside a gradient's span, so bfloat16 is judged at full rank.
FULL_RANK = ([linear(32), linear(32)], normal(64 * STEPS, 8), labels(32, 64 * STEPS))
BFLOAT16_ERROR = 0.03


@pytest.fixture
def lion(tmp_path):
    return Program(BUILD / "bin" / "gan", tmp_path)


@pytest.fixture(params=["muon", "lion"])
def program(request, tmp_path):
    """A CLI, and a config with an optimizer that only it may know."""
    optimizer = {"type": request.param, "lr": 0.01, "groups": [{"match": "*.bias", "weight_decay": 0}]}
    schedule = {"type": "wsd", "warmup_steps": 2, "decay_steps": 8}
    write_config(
        tmp_path, LAYERS, IMAGES, optimizer=optimizer, schedule=schedule, train={"clip_grad_norm": 1}
    )
    return request.getfixturevalue("ramet" if request.param == "muon" else "lion")


@pytest.fixture
def unrounded(monkeypatch):
    """Makes torch.optim.Muon iterate in the weights' dtype, as we do on the CPU."""
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)


def options_of(section: dict, name: str) -> dict:
    groups = [group for group in section.get("groups", []) if fnmatchcase(name, group["match"])]
    options = section | (groups[0] if groups else {})
    return {key: value for key, value in options.items() if key not in ("type", "groups", "match")}


def muon_twin(name: str, parameter: torch.Tensor, options: dict):
    """PyTorch's Muon takes only matrices, so it steps a flattened copy."""
    algorithm = options.pop("algorithm", "muon" if name in HIDDEN else "adamw")
    adamw = {key.removeprefix("adamw_"): options.pop(key) for key in list(options) if "adamw_" in key}
    if algorithm == "adamw":
        lr = options.get("lr", 1e-3) * adamw.pop("lr_ratio", 1)
        return torch.optim.AdamW([parameter], lr, weight_decay=options.get("weight_decay", 0.1), **adamw).step

    def outputs_first(tensor):
        return tensor.transpose(0, 1) if name == TRANSPOSED else tensor

    weight = outputs_first(parameter.detach())
    matrix = weight.flatten(1).clone()
    optimizer = torch.optim.Muon([matrix], **options)

    def step():
        matrix.grad = outputs_first(parameter.grad).flatten(1)
        optimizer.step()
        weight.copy_(matrix.view(weight.shape))

    return step


def lion_twin(_name: str, parameter: torch.Tensor, options: dict):
    """Algorithm 2 of the paper."""
    beta1, beta2 = options.get("betas", (0.9, 0.99))
    momentum = torch.zeros_like(parameter)

    def step():
        direction = torch.sign(beta1 * momentum + (1 - beta1) * parameter.grad)
        parameter.data -= options["lr"] * (direction + options["weight_decay"] * parameter.data)
        momentum.copy_(beta2 * momentum + (1 - beta2) * parameter.grad)

    return step


def movements(
    program, section: dict, make_twin, dtype=torch.float64, problem=(LAYERS, IMAGES)
) -> tuple[dict, dict]:
    """How far each weight has moved in our run, and in PyTorch's."""
    folder = program.folder
    batch_size = len(problem[1]) // STEPS
    precision = "fp64" if dtype == torch.float64 else "fp32"
    write_config(
        folder,
        *problem,
        data={"shuffle": False},
        init={"weights": "start.safetensors"},
        optimizer=section,
        train={"batch_size": batch_size, "steps": STEPS, "precision": precision, "clip_grad_norm": 1},
    )
    x, y = (torch.from_numpy(np.load(folder / name)) for name in ("x.npy", "y.npy"))
    torch.manual_seed(0)
    model = twin.make_model(problem[0], x[:2]).to(dtype)
    start = {name: value.clone() for name, value in model.state_dict().items()}
    save_file(start, folder / "start.safetensors")
    program("train", "net.json")

    steps = [make_twin(name, value, options_of(section, name)) for name, value in model.named_parameters()]
    for inputs, targets in zip(x.to(dtype).split(batch_size), y.split(batch_size), strict=True):
        model.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), targets).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for step in steps:
            step()
    ours, theirs = load_file(last(folder / "run")), model.state_dict()
    return {name: ours[name] - start[name] for name in start}, {
        name: theirs[name] - start[name] for name in start
    }


def hidden_matrices(run) -> set[str]:
    names = load_file(last(run, "optimizer.safetensors"))
    return {name.removesuffix(".momentum_buffer") for name in names if name.endswith(".momentum_buffer")}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "lr": 0.02,
            "weight_decay": 0.3,
            "momentum": 0.8,
            "nesterov": False,
            "adjust_lr_fn": "match_rms_adamw",
        },
        {"lr": 0.02, "ns_coefficients": [2, -1.5, 0.5], "ns_steps": 12, "eps": 0.05},
        {"lr": 0.02, "adamw_lr_ratio": 0.1, "adamw_betas": [0.5, 0.8], "adamw_eps": 1e-3},
        {
            "groups": [
                {"match": "9.weight", "algorithm": "muon", "lr": 0.01},
                {"match": "4.*", "algorithm": "adamw", "weight_decay": 0},
                {"match": "*.weight", "ns_steps": 3},
            ]
        },
    ],
    ids=["defaults", "momentum", "iteration", "adamw", "groups"],
)
@pytest.mark.usefixtures("unrounded")
def test_muon_takes_pytorchs_steps_in_float64(ramet, options):
    assert_close(*movements(ramet, {"type": "muon", **options}, muon_twin), rtol=0, atol=1e-9)


def test_muon_differs_from_pytorchs_by_its_rounding_to_bfloat16(ramet):
    ours, theirs = movements(ramet, {"type": "muon"}, muon_twin, torch.float32, FULL_RANK)
    for name, expected in theirs.items():
        assert (ours[name] - expected).norm() < BFLOAT16_ERROR * expected.norm(), name


def test_lion_takes_the_papers_steps(lion):
    groups = [{"match": "*.bias", "lr": 0.003, "weight_decay": 0, "betas": [0.5, 0.6]}]
    section = {"type": "lion", "lr": 0.01, "weight_decay": 0.3, "groups": groups}
    assert_close(*movements(lion, section, lion_twin), rtol=0, atol=1e-12)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_stops_give_the_bits_of_an_unbroken_run(program, tmp_path, precision):
    setting = f"--set=train.precision={precision}"
    for step in (0, 1, 14):
        program("train", "net.json", setting, "--resume", "--stop-after", step)
    program("train", "net.json", setting, "--resume")
    assert_equals_unbroken(program, tmp_path / "run", setting)


def test_two_replicas_agree_with_one_device(program, tmp_path):
    for name, devices in (("one", "cpu"), ("two", "cpu:0,cpu:1")):
        program("train", "net.json", "--output", name, "--devices", devices, "--set=train.precision=fp64")
    assert_close(*(load_file(last(tmp_path / name)) for name in ("one", "two")), rtol=0, atol=1e-9)


@needs_simulator
def test_a_gpu_moves_the_weights_as_the_cpu_does(ramet, tmp_path):
    write_config(
        tmp_path, *FULL_RANK, optimizer={"type": "muon"}, train={"batch_size": 64, "clip_grad_norm": 1}
    )
    for name, device, steps in (("start", "cpu", 0), ("cpu", "cpu", 4), ("gpu", "cuda:0", 4)):
        ramet(
            "train", "net.json", "--output", name, "--devices", device, "--stop-after", steps, env=simulated()
        )
    start, cpu, gpu = (load_file(last(tmp_path / name)) for name in ("start", "cpu", "gpu"))
    for name in start:
        assert (gpu[name] - cpu[name]).norm() < BFLOAT16_ERROR * (cpu[name] - start[name]).norm(), name


def test_the_shipped_config_gives_muon_the_matrices_of_the_blocks(ramet, tmp_path):
    (tmp_path / "text.txt").write_text("To be, or not to be. " * 200)
    changes = ["data.train=text.txt", "model.n_layer=1", "model.n_embd=16", "train.steps=2", "output=run"]
    ramet("train", ROOT / "configs" / "gpt-mini-muon.json", *(f"--set={change}" for change in changes))
    layers = ["attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"]
    assert hidden_matrices(tmp_path / "run") == {f"transformer.h.0.{name}.weight" for name in layers}


def test_check_refuses_muon_for_a_bias(ramet, tmp_path):
    write_config(tmp_path, optimizer={"type": "muon", "groups": [{"match": "0.*", "algorithm": "muon"}]})
    assert_mentions(ramet("check", "net.json", status=2).stderr, "0.bias", "needs a matrix")


def test_the_options_of_ones_own_optimizer_are_checked_and_documented(lion, tmp_path):
    write_config(tmp_path, optimizer={"type": "lion", "groups": [{"match": "*.bias", "beta": [0, 0]}]})
    assert_mentions(lion("check", "net.json", status=2).stderr, "groups[0].beta", 'did you mean "betas"')
    assert_mentions(
        lion("schema", "--markdown").stdout, "Moves by the sign", "`[0.9, 0.99]` | The momentum's"
    )
