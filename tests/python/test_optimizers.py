"""Optimizers, clipping and schedules against PyTorch. The cases are in tests/optim/optimizer_cases.cpp."""

from functools import partial

import pytest
import torch
from torch import optim
from torch.optim import lr_scheduler
from torch.testing import assert_close
from transformers import get_wsd_schedule

from recording import Recording
from runs import metrics, write_config

STEPS = 8
TOLERANCES = {"float32": 1e-5, "float64": 1e-12}

DENSE = {
    "sgd": optim.SGD,
    "sgd_dampened": partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.1),
    "sgd_nesterov": partial(optim.SGD, lr=0.1, momentum=0.8, nesterov=True),
    "adam": optim.Adam,
    "adam_options": partial(optim.Adam, lr=0.1, betas=(0.7, 0.8), eps=0.01, weight_decay=0.1, amsgrad=True),
    "adamw": optim.AdamW,
    "adamw_options": partial(optim.AdamW, lr=0.1, betas=(0.3, 0.8), eps=0.01, weight_decay=0.3, amsgrad=True),
    "rmsprop": optim.RMSprop,
    "rmsprop_centered": partial(optim.RMSprop, alpha=0.8, centered=True),
    "rmsprop_momentum": partial(optim.RMSprop, lr=0.1, eps=0.01, weight_decay=0.1, momentum=0.7),
    "adagrad": optim.Adagrad,
    "adagrad_options": partial(
        optim.Adagrad, lr=0.1, lr_decay=0.2, weight_decay=0.1, initial_accumulator_value=0.5, eps=0.01
    ),
}
SPARSE = {
    "sgd": partial(optim.SGD, lr=0.1),
    "sgd_nesterov": DENSE["sgd_nesterov"],
    "adagrad": partial(optim.Adagrad, lr=0.1, lr_decay=0.2, initial_accumulator_value=0.5),
    "sparse_adam": optim.SparseAdam,
    "sparse_adam_options": partial(optim.SparseAdam, lr=0.1, betas=(0.7, 0.8), eps=0.01),
}
TWINS = {"dense": DENSE, "sparse": SPARSE}

# In the cases named "_warm", these follow a warm-up.
WARMUP_STEPS = 4
SCHEDULES = {
    "constant_warm": partial(lr_scheduler.ConstantLR, factor=1.0),
    "step": partial(lr_scheduler.StepLR, step_size=7),
    "step_warm": partial(lr_scheduler.StepLR, step_size=5, gamma=0.5),
    "linear": partial(lr_scheduler.LinearLR, start_factor=1, end_factor=0, total_iters=20),
    "linear_warm": partial(lr_scheduler.LinearLR, start_factor=1, end_factor=0.2, total_iters=16),
    "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=20),
    "cosine_warm": partial(lr_scheduler.CosineAnnealingLR, T_max=16, eta_min=0.1),
}


@pytest.fixture
def ours(test_program) -> Recording:
    return Recording(test_program("optimizer_cases"))


class Replay:
    """The parameters of one recorded problem, and their gradients step by step."""

    def __init__(self, recording: Recording, problem: str):
        self.recording = recording
        self.problem = problem
        starts = recording.folder(f"{problem}/start")
        self.parameters = {name: start.clone().requires_grad_() for name, start in starts.items()}

    def steps(self):
        for step in range(STEPS):
            gradients = self.recording.folder(f"{self.problem}/gradient/{step}")
            indices = self.recording.folder(f"{self.problem}/indices/{step}")
            for name, parameter in self.parameters.items():
                gradient = gradients[name].clone() if name in gradients else None
                if name in indices:
                    gradient = torch.sparse_coo_tensor(
                        indices[name], gradient, parameter.shape, check_invariants=True
                    )
                parameter.grad = gradient
            yield step

    def expect(self, case: str, optimizer: optim.Optimizer, tolerance: float, **extras):
        """Ours has the same parameters, and the same state under the same names."""
        actual = self.recording.folder(f"{self.problem}/result/{case}")
        expected = {name: parameter.detach() for name, parameter in self.parameters.items()} | extras
        for name, parameter in self.parameters.items():
            state = dict(optimizer.state[parameter])
            steps = actual.pop(f"{name}.step")
            assert steps == state.pop("step", steps)  # PyTorch's SGD counts none.
            expected |= {f"{name}.{key}": value.to_dense() for key, value in state.items()}
        assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def test_every_case_has_a_twin(ours):
    assert ours.entries("dense_float32/result") == {*DENSE, "recipe"}
    assert ours.entries("sparse_float32/result") == set(SPARSE)
    assert ours.entries("schedule") == set(SCHEDULES)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("layout", "case"), [(layout, case) for layout in TWINS for case in TWINS[layout]])
def test_optimizer_matches_its_twin(ours, layout, case, dtype):
    replay = Replay(ours, f"{layout}_{dtype}")
    optimizer = TWINS[layout][case](list(replay.parameters.values()))
    with torch.sparse.check_sparse_tensor_invariants():
        for _ in replay.steps():
            optimizer.step()
    replay.expect(case, optimizer, TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_groups_clipping_and_a_schedule_together(ours, dtype):
    replay = Replay(ours, f"dense_{dtype}")
    named = replay.parameters
    groups = [
        {"params": [named["weight"], named["kernel"]]},
        {"params": [named["bias"]], "lr": 0.05, "weight_decay": 0},
    ]
    optimizer = optim.AdamW(groups, lr=0.1, weight_decay=0.2)
    schedule = lr_scheduler.CosineAnnealingLR(optimizer, T_max=STEPS, eta_min=0.01)
    norms = []
    for _ in replay.steps():
        norms.append(torch.nn.utils.clip_grad_norm_(named.values(), 5))
        optimizer.step()
        schedule.step()
    assert min(norms) < 5 < max(norms)
    replay.expect("recipe", optimizer, TOLERANCES[dtype], norms=torch.stack(norms))


@pytest.mark.parametrize("case", SCHEDULES)
def test_schedule_matches_its_twin(ours, case):
    optimizer = optim.SGD([torch.zeros(1)], lr=0.5)
    schedule = SCHEDULES[case](optimizer)
    if case.endswith("_warm"):
        warmup = lr_scheduler.LinearLR(optimizer, start_factor=1 / WARMUP_STEPS, total_iters=WARMUP_STEPS - 1)
        schedule = lr_scheduler.SequentialLR(optimizer, [warmup, schedule], milestones=[WARMUP_STEPS])
    rates = []
    for _ in range(21):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    assert ours[f"schedule/{case}"].tolist() == pytest.approx(rates, abs=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"warmup_steps": 4, "decay_steps": 9, "min_lr": 0.002},
        {"warmup_steps": 4, "decay_steps": 16, "decay_type": "cosine"},
        {"decay_steps": 7, "decay_type": "1-sqrt", "min_lr": 0.001},
    ],
)
def test_wsd_follows_transformers_after_the_warm_up(ramet, tmp_path, options):
    """Their warm-up starts at `min_lr`, and ours one step above 0, as for our other schedules."""
    write_config(
        tmp_path, optimizer={"lr": 0.01}, schedule={"type": "wsd", **options}, train={"log_every": 1}
    )
    ramet("train", "net.json")
    warmup = options.get("warmup_steps", 0)
    (factor,) = get_wsd_schedule(
        optim.SGD([torch.zeros(1)]),
        num_warmup_steps=warmup,
        num_decay_steps=options.get("decay_steps", 4),
        num_training_steps=20,
        decay_type=options.get("decay_type", "linear"),
        min_lr_ratio=options.get("min_lr", 0) / 0.01,
    ).lr_lambdas
    expected = [0.01 * ((step + 1) / warmup if step < warmup else factor(step)) for step in range(20)]
    assert [line["lr"] for line in metrics(tmp_path / "run", "train")] == pytest.approx(expected, abs=1e-12)
