"""`ramet devices`, and its check."""

import json
import re

from conftest import ROOT, environment, needs_simulator, simulated
from runs import metrics

CNN = ROOT / "tests/cuda/configs/cnn.json"


def test_without_a_gpu_the_cpu_is_checked_against_float64(ramet):
    done = ramet("devices", "--check", env=environment(CUDA_VISIBLE_DEVICES=""))
    assert "the CPU in fp64" in done.stdout
    assert re.search(r"^attention, packed, window +bf16 .* cpu .* GFLOP/s +ok$", done.stdout, re.MULTILINE)
    for name in ("sum through host memory", "all_to_all", "reduce_scatter"):
        assert re.search(rf"^{name} .* cpu:0-1 .* ok$", done.stdout, re.MULTILINE)
    assert re.search(r"^All \d+ checks passed", done.stdout, re.MULTILINE)
    assert "warning" not in done.stdout + done.stderr


@needs_simulator
def test_two_simulated_gpus_pass(ramet):
    result = json.loads(ramet("devices", "--check", "--json", env=simulated()).stdout)
    assert result["passed"]
    assert result["warnings"] == []
    done = {(row["check"], row["device"]) for row in result["checks"] if row["speed"] > 0}
    for gpu in ("cuda:0", "cuda:1"):
        assert {(name, gpu) for name in ("product", "convolution 3x3", "GPT steps, with a graph")} <= done
        assert {("cumsum, cumprod", gpu), ("sort, multinomial, masks", gpu)} <= done
    assert {
        ("clone from cuda:0", "cuda:1"),
        ("sum through NCCL", "cuda:0-1"),
        ("all_to_all", "cuda:0-1"),
        ("reduce_scatter", "cuda:0-1"),
        ("CNN steps", "cuda:0-1"),
        ("GPT steps, sharded", "cuda:0-1"),
        ("CNN steps, the same bits", "cuda:0-1"),
    } <= done


@needs_simulator
def test_a_wrong_product_fails_the_rows_that_use_one(ramet):
    table = ramet("devices", "--check", status=1, env=simulated(devices=1, fail="cublasLt.result")).stdout
    assert re.search(r"^product +fp32 .* FAILED$", table, re.MULTILINE)
    assert re.search(r"^convolution 3x3 +fp32 .* ok$", table, re.MULTILINE)
    assert re.search(r"^\d+ of \d+ checks FAILED", table, re.MULTILINE)


@needs_simulator
def test_devices_says_what_each_gpu_allows(ramet):
    _, hopper, turing = json.loads(ramet("devices", "--json", env=simulated(capability="90,75")).stdout)[
        "devices"
    ]
    assert hopper["libraries"]["cuDNN"].startswith("9.")
    assert hopper["fast_paths"]["flash attention"] == {"available": True, "detail": "head sizes up to 256"}
    assert not turing["fast_paths"]["flash attention"]["available"]
    assert "Ampere" in turing["fast_paths"]["flash attention"]["detail"]


@needs_simulator
def test_a_cudnn_for_another_cuda_is_named_instead_of_used(ramet):
    message = ramet("train", CNN, "--devices=cuda:0", status=2, env=simulated(fail="cudnn.toolkit")).stderr
    assert re.search(r"cuDNN 9\S+ was built for CUDA \d+, and Ramet for CUDA \d+", message)
    on_the_cpu = ramet(
        "train", CNN, "--devices=auto", "-o", "run", env=simulated(fail="cudnn.toolkit")
    ).stderr
    assert re.search("warning: using the CPU.*was built for CUDA", on_the_cpu)
    assert "FAILED" in ramet("devices", "--check", status=1, env=simulated(fail="cudnn.toolkit")).stdout


def train(ramet, output, device, *settings, config=CNN):
    arguments = [f"--set=train.{setting}" for setting in ("steps=3", *settings)]
    log = ramet("train", config, "--devices", device, "--output", output, *arguments, env=simulated()).stderr
    return log, [line["loss"] for line in metrics(ramet.folder / output, "train")]


@needs_simulator
def test_tf32_rounds_on_a_gpu_only_and_fp32_there_mentions_bf16(ramet):
    fp32_log, fp32 = train(ramet, "fp32", "cuda:0")
    tf32_log, tf32 = train(ramet, "tf32", "cuda:0", "precision=tf32")
    assert 1e-6 < max(abs(a - b) for a, b in zip(fp32, tf32, strict=True)) < 1e-2
    cpu_log, on_cpu = train(ramet, "cpu", "cpu")
    assert train(ramet, "cpu-tf32", "cpu", "precision=tf32")[1] == on_cpu
    assert [log.count("several times faster") for log in (fp32_log, tf32_log, cpu_log)] == [1, 0, 0]
    assert "warning" not in fp32_log + tf32_log


@needs_simulator
def test_attention_dropout_warns_once_until_its_switch_is_on(ramet):
    config = ROOT / "tests/cuda/configs/gpt.json"
    log, _ = train(ramet, "tiles", "cuda:0,cuda:1", "precision=bf16", config=config)
    assert log.count("train.cudnn_dropout: true") == 1
    fast = ("precision=bf16", "cudnn_dropout=true", "steps=5")
    log, losses = train(ramet, "flash", "cuda:0", *fast, config=config)
    assert "warning" not in log
    assert train(ramet, "no-graph", "cuda:0", *fast, "cuda_graph=false", config=config)[1] == losses
