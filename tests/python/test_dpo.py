"""The task dpo takes the steps of its formula in PyTorch."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file

import hugging_face as hf
from replicas import assert_same_bytes
from runs import assert_mentions, last, metrics
from test_families import WithoutFloat32
from test_lora import attach

PAIRS = [
    {"prompt": "the count of", "chosen": " 4", "rejected": " the index of 12"},
    {"prompt": "the", "chosen": " title of the split", "rejected": " join"},
    {"prompt": "the strip of 1 and the upper of", "chosen": " 30", "rejected": " 31"},
]
BETA = 0.3


def write_pairs(folder, **sections) -> None:
    hf.save_model(folder / "base", "llama")
    (folder / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in PAIRS))
    config = {
        "model": {"type": "pretrained", "path": "base"},
        "lora": {"rank": 2, "alpha": 4},
        "data": {"type": "jsonl", "train": "pairs.jsonl", "validation": "pairs.jsonl"},
        "optimizer": {"type": "sgd", "lr": 0.05},
        "train": {"batch_size": 3, "steps": 3, "log_every": 1, "precision": "fp64"},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config | sections))


def log_probs(model) -> torch.Tensor:
    tokenizer = hf.small_tokenizer()

    def of_answer(prompt: str, answer: str) -> torch.Tensor:
        scored = [*tokenizer.encode(answer, add_special_tokens=False), tokenizer.eos_token_id]
        ids = torch.tensor([tokenizer.encode(prompt) + scored])
        return model(ids[:, :-1]).logits[0, -len(scored) :].log_softmax(1)[range(len(scored)), scored].sum()

    return torch.stack(
        [of_answer(each["prompt"], each[key]) for each in PAIRS for key in ("chosen", "rejected")]
    ).view(-1, 2)


def test_the_loss_and_its_steps_are_those_of_the_formula(ramet, tmp_path):
    write_pairs(tmp_path, task={"type": "dpo", "beta": BETA})
    ramet("train", "net.json", "--set", "train.steps=0", "--output", "start")
    ramet("train", "net.json", "--set", "train.accumulation_steps=2")
    start, losses = load_file(last(tmp_path / "start")), []

    with WithoutFloat32():
        config = transformers.AutoConfig.from_pretrained(tmp_path / "base")
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float64).eval()
        model.load_state_dict(start, strict=False)
        reference = log_probs(model).detach()
        adapters = attach(model, start, scale=2)
        optimizer = torch.optim.SGD(adapters.values(), lr=0.05)
        for step in range(4):
            chosen, rejected = (BETA * (log_probs(model) - reference)).T
            loss = -torch.nn.functional.logsigmoid(chosen - rejected).mean()
            losses.append(loss.item())
            if step < 3:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()

    assert losses[3] < losses[0] - 0.05
    assert [line["loss"] for line in metrics(tmp_path / "run", "train")] == pytest.approx(
        losses[:3], rel=1e-8
    )
    trained = load_file(last(tmp_path / "run"))
    for name, expected in adapters.items():
        torch.testing.assert_close(trained[name], expected.detach(), rtol=0, atol=1e-8)
    expected = {
        "loss": losses[3],
        "reward_accuracy": (chosen > rejected).double().mean().item(),
        "reward_margin": (chosen - rejected).mean().item(),
        "chosen_reward": chosen.mean().item(),
        "rejected_reward": rejected.mean().item(),
    }
    for scores in (metrics(tmp_path / "run", "validation")[-1], ramet.json("eval", "run")):
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-7)


def test_pairs_choose_the_task_and_the_run_is_the_same_on_more_devices(ramet, tmp_path):
    train = {"batch_size": 2, "steps": 4, "virtual_replicas": 3}
    write_pairs(tmp_path, lora={"rank": 2, "dropout": 0.3}, train=train)
    ramet("train", "net.json", "--output", "one")
    ramet("train", "net.json", "--stop-after", 1)
    ramet("train", "net.json", "--resume", "--devices", "cpu:0-2")
    assert json.loads((tmp_path / "run/config.json").read_text())["task"]["type"] == "dpo"
    assert_same_bytes(tmp_path / "one", tmp_path / "run")

    ramet("export", "run", "--format", "hf", "-o", "out")
    expected = hf.greedy_text(hf.load_model(tmp_path / "out"), hf.small_tokenizer(), "the", 6)
    assert hf.our_greedy_text(ramet, "run", "the", 6) == expected


def test_whatever_would_move_the_reference_is_refused(ramet, tmp_path):
    write_pairs(tmp_path)

    def error(assignment: str) -> str:
        return ramet("check", "net.json", "--set", assignment, status=2).stderr

    assert_mentions(error("lora=null"), "reference", '"lora"')
    assert_mentions(error("lora.unfreeze=*.norm.weight"), "lora.unfreeze", "reference")
    assert_mentions(error("task.type=causal_lm"), "for the task dpo")
    (tmp_path / "pairs.jsonl").write_text('{"prompt": "the", "completion": " count"}')
    assert_mentions(error("task.type=dpo"), "chosen", "rejected")
