"""Training on one simulated GPU."""

import json

import pytest

from conftest import ROOT, needs_simulator, simulated
from replicas import assert_runs_agree, assert_same_bytes, write_run
from runs import metrics

pytestmark = needs_simulator


def train(ramet, device, *arguments, config="net.json", output=None, **simulator):
    command = ("train", config, "--devices", device, "--output", output or device, *arguments)
    ramet(*command, env=simulated(**simulator))
    return ramet.folder / (output or device)


def test_each_gpu_agrees_with_the_cpu_in_either_order_of_threads(ramet):
    write_run(ramet.folder, clip_grad_norm=1, accumulation_steps=2)
    first = train(ramet, "cuda:0")
    assert_runs_agree(first, train(ramet, "cpu"), 1e-4)
    assert_same_bytes(train(ramet, "cuda:1", order="reverse"), first)


@pytest.mark.parametrize("model", ["cnn", "gpt"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 2e-2)])
def test_losses_agree_with_the_cpu(ramet, model, precision, tolerance):
    config = ROOT / "tests/cuda/configs" / f"{model}.json"
    runs = [train(ramet, d, f"--set=train.precision={precision}", config=config) for d in ("cuda:0", "cpu")]
    on_gpu, on_cpu = ([line["loss"] for line in metrics(run, "train")] for run in runs)
    assert len(on_gpu) == 8
    assert on_gpu == pytest.approx(on_cpu, abs=tolerance)


def test_a_checkpoint_resumes_on_the_other_kind_of_device(ramet):
    write_run(ramet.folder)
    for device, step in (("cpu", 5), ("cuda:0", 13), ("cpu", 20)):
        moved = train(ramet, device, "--resume", "--stop-after", step, output="moved")
    assert_runs_agree(moved, train(ramet, "cpu"), 1e-4)


@pytest.mark.parametrize("model", ["cnn", "gpt"])
def test_a_step_neither_waits_nor_asks_the_driver_for_memory(ramet, model):
    def calls(steps):
        file = ramet.folder / "calls.json"
        settings = [f"--set=train.steps={steps}", "--set=train.log_every=100", "--set=train.batch_size=2"]
        config = ROOT / "tests/cuda/configs" / f"{model}.json"
        train(ramet, "cuda:0", *settings, config=config, output=f"{steps}", calls=file)
        return json.loads(file.read_text())

    short, long = calls(4), calls(8)
    assert long["cudaGraphLaunch"] == short["cudaGraphLaunch"] + 4
    for name in ("host_waits", "cudaMalloc", "cudaHostAlloc"):
        assert long[name] == short[name] > 0, name
