"""Training under mpirun, with all traffic in this machine's shared memory."""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from conftest import ROOT, TIMEOUT_SECONDS, needs_simulator, simulated
from replicas import MPIRUN, assert_runs_agree, assert_same_bytes, needs_mpi, on_ranks, write_run
from runs import assert_mentions, layer, saved_steps, write_config

pytestmark = needs_mpi

ENDLESS = ("--set", "train.steps=1e9")


@pytest.fixture
def ranks(ramet):
    write_run(ramet.folder)
    return on_ranks(ramet, 2)


def run_apart(ramet, first: list, second: list, **options) -> subprocess.CompletedProcess[str]:
    """Two ranks, each with a command of its own."""
    command = [*MPIRUN, "-n", "1", *first, ":", "-n", "1", *second]
    return subprocess.run(
        command, cwd=ramet.folder, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )


def train_on_gpus(ramet, arguments, first=(), second=(), **simulator) -> subprocess.CompletedProcess[str]:
    """Two ranks on simulated GPUs. `first` and `second` are variables, such as "NAME=value", for one each."""
    command = ramet.command("train", "net.json", *arguments)
    with tempfile.TemporaryDirectory() as network:
        variables = simulated(network=network, **simulator)
        return run_apart(ramet, ["env", *first, *command], ["env", *second, *command], env=variables)


def process_of_rank(launcher: int, rank: int) -> int:
    for children in Path(f"/proc/{launcher}/task").glob("*/children"):
        for child in children.read_text().split():
            if (
                f"\0OMPI_COMM_WORLD_RANK={rank}\0".encode()
                in b"\0" + Path(f"/proc/{child}/environ").read_bytes()
            ):
                return int(child)
    raise AssertionError(f"mpirun has no child of rank {rank}")


@contextmanager
def training(ranks, *arguments):
    """mpirun, once its ranks have trained some steps, and the process of rank 1."""
    command = ranks.command("train", "net.json", *ENDLESS, *arguments)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ranks.folder, **pipes) as launcher:
        try:
            assert any(line.startswith("step 12/") for line in launcher.stderr)
            yield launcher, process_of_rank(launcher.pid, 1)
        finally:
            launcher.terminate()
            with suppress(subprocess.TimeoutExpired):
                launcher.wait(10)
            launcher.kill()


def test_two_ranks_agree_with_one_device_and_only_the_first_speaks(ramet, ranks, tmp_path):
    done = ranks("train", "net.json", "--json")
    assert json.loads(done.stdout)["step"] == 20
    assert done.stderr.count("Training") == 1
    assert_mentions(done.stderr, "2 replicas", "2 processes", "MPI")
    ramet("train", "net.json", "--output", "one")
    assert_runs_agree(tmp_path / "run", tmp_path / "one", 1e-4)
    together, alone = ranks.json("eval", "run"), ramet.json("eval", "run")
    assert together.pop("loss") == pytest.approx(alone.pop("loss"), abs=1e-5)
    assert together == alone
    assert (tmp_path / "run/confusion.json").read_text() == (tmp_path / "one/confusion.json").read_text()


def test_ranks_with_two_devices_each_go_on_from_one_device(ramet, ranks, tmp_path):
    layers = json.loads((ROOT / "bench/workloads/cnn.json").read_text())["model"]["layers"]
    layers.insert(-1, layer("dropout", p=0.2))
    write_run(tmp_path, layers, side=8, precision="fp64", accumulation_steps=2)
    ramet("train", "net.json", "--stop-after", 2)
    assert_mentions(ranks("train", "net.json", "--resume", "--devices", "cpu:0-1").stderr, "4 replicas")
    ramet("train", "net.json", "--output", "one")
    assert_runs_agree(tmp_path / "run", tmp_path / "one", 1e-6)


def test_a_signal_to_one_rank_makes_all_save_and_exit(ranks, tmp_path):
    with training(ranks) as (launcher, second):
        os.kill(second, signal.SIGTERM)
        output, _ = launcher.communicate(timeout=TIMEOUT_SECONDS)
    step = saved_steps(tmp_path / "run")[-1]
    assert launcher.returncode == 128 + signal.SIGTERM
    assert output.count(f"Stopped at step {step} ") == 1
    end = (*ENDLESS, "--stop-after", step + 5)
    ranks("train", "net.json", "--resume", *end)
    ranks("train", "net.json", "--output", "unbroken", *end)
    assert_same_bytes(tmp_path / "run", tmp_path / "unbroken")


def test_no_rank_keeps_the_checkpoint_that_it_resumed_from(ranks):
    ranks("train", "net.json", *ENDLESS, "--stop-after", 2)
    with training(ranks, "--resume") as (_, second):
        assert "step-00000002" not in Path(f"/proc/{second}/maps").read_text()


def test_data_that_changes_ends_all_ranks_with_a_checkpoint(ranks, tmp_path):
    with training(ranks) as (launcher, _):
        os.truncate(tmp_path / "x.npy", 0)
        _, errors = launcher.communicate(timeout=TIMEOUT_SECONDS)
    assert launcher.returncode == 1
    assert_mentions(errors, "x.npy: the file was cut", f"Step {saved_steps(tmp_path / 'run')[-1]} is saved")


def test_a_rank_that_dies_ends_the_run(ranks):
    with training(ranks) as (launcher, second):
        os.kill(second, signal.SIGKILL)
        launcher.communicate(timeout=TIMEOUT_SECONDS)
    assert launcher.returncode != 0


def test_a_rank_that_stalls_ends_the_run(ranks):
    with training(ranks, "--set", "train.timeout_seconds=5") as (launcher, second):
        os.kill(second, signal.SIGSTOP)
        _, errors = launcher.communicate(timeout=TIMEOUT_SECONDS)
    assert launcher.returncode == 1
    assert_mentions(errors, "stalled", "5 s")


def test_a_job_that_is_suspended_for_longer_than_the_timeout_goes_on(ranks):
    with training(ranks, "--set", "train.timeout_seconds=5") as (launcher, second):
        first = process_of_rank(launcher.pid, 0)
        # The first rank is waiting for the second when it stops, and still when it goes on.
        for process, number, seconds in [
            (second, signal.SIGSTOP, 0.3),
            (first, signal.SIGSTOP, 6),
            (first, signal.SIGCONT, 0.3),
            (second, signal.SIGCONT, 0),
            (second, signal.SIGTERM, 0),
        ]:
            os.kill(process, number)
            time.sleep(seconds)
        _, errors = launcher.communicate(timeout=TIMEOUT_SECONDS)
    assert launcher.returncode == 128 + signal.SIGTERM, errors


@needs_simulator
def test_each_rank_makes_contexts_only_on_its_share_of_the_gpus(ramet, tmp_path):
    write_run(tmp_path, steps=4)
    reports = [[f"RAMET_SIMULATOR_CALLS={rank}.json"] for rank in (0, 1)]
    done = train_on_gpus(ramet, ["--devices", "auto"], *reports, devices=4)
    assert done.returncode == 0, done.stderr
    assert_mentions(done.stderr, "4 replicas", "2 processes", "NCCL")
    assert [json.loads((tmp_path / f"{rank}.json").read_text())["contexts"] for rank in (0, 1)] == [2, 2]


@needs_simulator
@pytest.mark.parametrize(("machine", "transport"), [("other", "NCCL"), ("one", "MPI")])
def test_ranks_share_a_gpu_through_nccl_if_it_takes_them_for_two_machines(
    ramet, tmp_path, machine, transport
):
    write_run(tmp_path, steps=8)
    done = train_on_gpus(ramet, ["--devices", "cuda:0"], ["NCCL_HOSTID=one"], [f"NCCL_HOSTID={machine}"])
    assert done.returncode == 0, done.stderr
    assert_mentions(done.stderr, f"through {transport}")
    assert done.stderr.count("share a GPU") == (transport == "MPI")
    ramet("train", "net.json", "--devices", "cpu", "--output", "cpu")
    assert_runs_agree(tmp_path / "run", tmp_path / "cpu", 1e-4)


@needs_simulator
def test_a_sum_that_another_ranks_abort_has_spoilt_is_not_saved(ramet, tmp_path):
    write_config(tmp_path, checkpoint={"every_steps": 1})
    # A step has three sums, and that of the gradients is its last.
    done = train_on_gpus(ramet, ["--devices", "auto"], second=["RAMET_SIMULATOR_FAIL=ncclAllReduce:12"])
    assert (done.returncode, done.stderr.count("error:")) == (1, 1), done.stderr
    assert_mentions(done.stderr, "process 1", "ncclAllReduce failed")
    assert saved_steps(tmp_path / "run")[-1] == 3


@needs_simulator
def test_a_rank_tells_of_its_failure_before_an_abort_that_never_returns(ramet, tmp_path):
    write_config(tmp_path)
    faults = ["RAMET_SIMULATOR_FAIL=ncclAllReduce:5", "RAMET_SIMULATOR_HANG=ncclCommAbort"]
    done = train_on_gpus(ramet, ["--devices", "auto"], second=faults)
    assert done.returncode == 1
    # Only the first rank names the process, and it was waiting in NCCL.
    assert_mentions(done.stderr, "Stopping: process 1: ncclAllReduce failed")


def run_case(test_program, case: str, first: str, second: str, **options) -> subprocess.CompletedProcess[str]:
    """A test of tests/distributed/between_processes.cpp, on these devices in each of two processes."""
    program = test_program("between_processes")
    command = program.command(f"--gtest_filter=Processes.{case}", "--gtest_color=no")
    commands = [["env", f"RAMET_TEST_DEVICES={devices}", *command] for devices in (first, second)]
    done = run_apart(program, *commands, **options)
    # The status does not tell, since the launcher reports an error after any failure of a replica.
    assert done.stdout.count("[  PASSED  ] 1 test") == 2, done.stdout + done.stderr
    return done


@pytest.mark.parametrize(("first", "second", "replicas"), [("cpu", "cpu", 2), ("cpu:0-1", "cpu:0-2", 5)])
def test_replicas_transfer_tensors_through_mpi(test_program, first, second, replicas):
    assert f"{replicas} replicas through MPI" in run_case(test_program, "Transfer", first, second).stdout


@needs_simulator
@pytest.mark.parametrize(("second", "transport"), [("cuda:2", "NCCL"), ("cuda:0", "MPI")])
def test_gpus_of_two_processes_transfer_tensors(test_program, second, transport):
    with tempfile.TemporaryDirectory() as network:
        variables = simulated(network=network, devices=3)
        done = run_case(test_program, "Transfer", "cuda:0-1", second, env=variables)
    assert f"3 replicas through {transport}" in done.stdout


def test_a_large_parcel_travels_in_several_messages(test_program):
    run_case(test_program, "TransferMoreThanOneMessageHolds", "cpu", "cpu")


@pytest.mark.parametrize("case", ["AFailureEndsATransfer", "AParcelThatNeverComesTimesOut"])
def test_a_transfer_that_cannot_finish_ends_all_ranks(test_program, case):
    run_case(test_program, case, "cpu:0-1", "cpu")


def test_an_error_in_every_rank_is_printed_once(ranks):
    assert ranks("train", "net.json", "--set", "optimiser.lr=1", status=2).stderr.count("error:") == 1


@pytest.mark.parametrize(
    ("change", "problem"),
    [("seed=7", "seed was 0, is now 7"), ("data.train.inputs=lost.npy", "lost.npy")],
    ids=["another-run", "missing-data"],
)
def test_a_fault_of_the_second_rank_alone_is_printed_by_the_first(ramet, ranks, change, problem):
    command = ramet.command("train", "net.json")
    done = run_apart(ramet, command, [*command, "--set", change])
    assert (done.returncode, done.stderr.count("error:")) == (2, 1)
    assert_mentions(done.stderr, "process 1", problem)
    assert not (ramet.folder / "run").exists()


def test_a_process_can_be_told_to_ignore_its_launcher(ramet, ranks):
    alone = {**os.environ, "SLURM_STEP_NUM_TASKS": "4", "RAMET_MPI": "off"}
    assert "replicas" not in ramet("train", "net.json", env=alone).stderr


def test_a_rank_that_dies_during_a_sharded_save_leaves_the_last_checkpoint_whole(ramet, ranks, tmp_path):
    write_run(tmp_path, [layer("flatten"), *[layer("linear", out_features=600)] * 12], virtual_replicas=2)
    settings = ("--set=train.sharding=gradients", "--set=checkpoint.every_steps=1")
    checkpoints = tmp_path / "run/checkpoints"
    with training(ranks, *settings) as (launcher, second):
        # The first rank is held in the optimizer's file, so that the save cannot end before the death.
        first = process_of_rank(launcher.pid, 0)
        while True:
            os.kill(first, signal.SIGSTOP)
            files = {file.name for file in checkpoints.glob(".*/*")}
            if "optimizer.safetensors" in files and "state.json" not in files:
                break
            os.kill(first, signal.SIGCONT)
            time.sleep(0.003)
        os.kill(second, signal.SIGKILL)
        os.kill(first, signal.SIGCONT)
        launcher.communicate(timeout=TIMEOUT_SECONDS)
    assert launcher.returncode != 0
    end = (*ENDLESS, *settings, "--stop-after", saved_steps(tmp_path / "run")[-1] + 2)
    assert "damaged" not in ramet("train", "net.json", "--resume", *end).stderr
    ramet("train", "net.json", "--output", "unbroken", *end)
    assert_same_bytes(tmp_path / "run", tmp_path / "unbroken")
