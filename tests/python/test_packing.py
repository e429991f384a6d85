"""A step without padding gives what the padded batch gives, and costs only its real tokens."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import hugging_face as hf
from conftest import needs_simulator, simulated
from replicas import assert_runs_agree, assert_same_bytes
from runs import labels, last, metrics
from test_families import WithoutFloat32

IGNORED = -100
PADDED = ("--set", "task.type=causal_lm", "--set", "task.packing=false")


def write_padded(folder, lengths, width, **sections) -> np.ndarray:
    """Returns the targets. Each sample scores some of its tokens, and its padding holds other ids than 0."""
    ids = labels(hf.VOCAB_SIZE, len(lengths), width + 1)
    hf.write_tuning_config(folder, ids, **sections)
    positions, ends = np.arange(width), np.array(lengths)[:, None]
    scored = (positions == ends - 1) | ((positions < ends) & (positions % 5 > 1))
    targets = np.where(scored, ids[:, 1:], IGNORED)
    np.save(folder / "y.npy", targets)
    return targets


@pytest.mark.parametrize("model_type", ["gpt2", "llama", "gemma3_text"])
def test_the_loss_the_gradients_and_the_metrics_are_those_of_transformers(ramet, tmp_path, model_type):
    hf.save_model(tmp_path / "base", model_type)
    train = {"batch_size": 6, "steps": 1, "precision": "fp64"}
    options = {"train": train, "optimizer": {"type": "sgd", "lr": 1}, "metrics": ["perplexity"]}
    targets = torch.from_numpy(write_padded(tmp_path, [20, 1, 0, 7, 13, 2], 20, **options))
    ramet("train", "net.json")
    ours, start = load_file(last(tmp_path / "run")), load_file(tmp_path / "base" / "model.safetensors")

    with WithoutFloat32():
        config = transformers.AutoConfig.from_pretrained(tmp_path / "base")
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float64).eval()
        model.load_state_dict(start, strict=False)

        def scores():
            logits = model(torch.from_numpy(np.load(tmp_path / "x.npy"))).logits
            accuracy = (logits.argmax(2) == targets).sum().item() / (targets != IGNORED).sum().item()
            return torch.nn.functional.cross_entropy(logits.mT, targets), accuracy

        loss, accuracy = scores()
        loss.backward()
        torch.optim.SGD(model.parameters(), lr=1).step()
        later_loss, later_accuracy = scores()

    for name, parameter in model.named_parameters():
        torch.testing.assert_close(ours[name], parameter.detach(), rtol=0, atol=1e-8)
    trained, validated = (metrics(tmp_path / "run", split)[-1] for split in ("train", "validation"))
    assert (trained["loss"], trained["accuracy"]) == pytest.approx((loss.item(), accuracy), rel=1e-8)
    assert (validated["loss"], validated["accuracy"], validated["perplexity"]) == pytest.approx(
        (later_loss.item(), later_accuracy, later_loss.exp().item()), rel=1e-8
    )


def write_with_dropout(folder, model_type, **train):
    """Batches of 5, 5 and 1. The first has a sample without targets, and one without padding."""
    rates = {"gpt2": ["resid_pdrop", "embd_pdrop", "attn_pdrop"], "mistral": ["attention_dropout"]}
    hf.save_model(folder / "base", model_type, **dict.fromkeys(rates[model_type], 0.2))
    lora = {"rank": 2, "dropout": 0.3, "unfreeze": "*n*.weight"}
    train = {"batch_size": 5, "steps": 4, "log_every": 1, "eval_every": 2} | train
    targets = write_padded(folder, [3, 0, 24, 9, 1, 17, 6, 6, 11, 2, 5], 24, lora=lora, train=train)
    targets[2] = np.arange(24)
    np.save(folder / "y.npy", targets)


def train(ramet, output, *arguments, **options):
    done = ramet("train", "net.json", "--output", output, *arguments, **options)
    assert "graph" not in done.stderr
    return ramet.folder / output


@pytest.mark.parametrize("model_type", ["gpt2", "mistral"])
def test_dropout_draws_what_the_padded_batch_draws_however_it_is_cut(ramet, tmp_path, model_type):
    write_with_dropout(tmp_path, model_type, precision="fp64")
    padded = train(ramet, "padded", *PADDED)
    for name, arguments in {
        "whole": [],
        "slices": ["--set=train.accumulation_steps=5", "--set=model.activation_checkpointing=true"],
        "devices": ["--devices", "cpu:0,cpu:1"],
    }.items():
        assert_runs_agree(train(ramet, name, *arguments), padded, 1e-10)


def test_virtual_replicas_and_a_resume_keep_the_bits(ramet, tmp_path):
    write_with_dropout(tmp_path, "gpt2", virtual_replicas=3)
    train(ramet, "shared", "--devices", "cpu:0,cpu:1", "--stop-after", 1)
    shared = train(ramet, "shared", "--devices", "cpu:0,cpu:1,cpu:2", "--resume")
    assert_same_bytes(shared, train(ramet, "alone"))


@needs_simulator
@pytest.mark.parametrize(
    ("model_type", "precision", "tolerance"), [("gpt2", "fp32", 1e-4), ("mistral", "bf16", 5e-2)]
)
def test_gpus_agree_with_the_cpu(ramet, tmp_path, model_type, precision, tolerance):
    write_with_dropout(tmp_path, model_type, precision=precision, steps=3, eval_every=3)
    if precision == "bf16":  # Flash attention takes no dropout of ours.
        hf.edit_json(tmp_path / "base" / "config.json", attention_dropout=0)
    runs = train(ramet, "gpus", "--devices", "cuda:0,cuda:1", env=simulated()), train(ramet, "cpu")
    for split in ("train", "validation"):
        on_gpus, on_cpu = ([line["loss"] for line in metrics(run, split)] for run in runs)
        assert on_gpus == pytest.approx(on_cpu, abs=tolerance)


@needs_simulator
def test_a_step_does_not_wait_for_the_gpu(ramet, tmp_path):
    hf.save_model(tmp_path / "base", "llama", num_hidden_layers=1)
    write_padded(tmp_path, [9, 4, 2, 5], 12, train={"batch_size": 2, "log_every": 100, "eval_every": 100})

    def calls(steps):
        file = tmp_path / "calls.json"
        train(
            ramet, f"{steps}", "--devices", "cuda:0", f"--set=train.steps={steps}", env=simulated(calls=file)
        )
        return json.loads(file.read_text())

    short, long = calls(4), calls(8)
    for name in ("host_waits", "cudaMalloc"):
        assert long[name] == short[name] > 0, name


def test_check_sizes_the_heaviest_part_that_the_run_will_meet(ramet, tmp_path):
    model = {"type": "llama", "hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 8}

    def activations(lengths, *arguments, width=1024):
        write_padded(tmp_path, lengths, width, model=model, train={"batch_size": 8, "epochs": 1})
        sizes = ramet.json("check", "net.json", "--set=model.num_attention_heads=8", *arguments)
        return sizes["memory_mb"] - sizes["state_memory_mb"]

    # The two long samples never share a batch.
    mostly_short = [16] * 80 + [912] + [16] * 7 + [912] + [16] * 7
    as_many_tokens = activations([128] * 96, *PADDED, width=128)
    assert activations(mostly_short) == pytest.approx(as_many_tokens, rel=0.1)
    assert activations(mostly_short, *PADDED) > 6 * as_many_tokens
