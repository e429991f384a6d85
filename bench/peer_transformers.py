"""Times epochs of a fine-tuning workload in Transformers and PEFT, whenever `compare.py` gives it a turn.

It gets what makes it fastest: batches of like length, which have little padding and already lie in the
device's memory, fused AdamW, and in `bf16` a frozen base in bfloat16.
"""

import argparse
import csv
import json
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from serving import peak_resident_mb, serve
from torch_timing import configure, memory_report, seconds_per_call

IGNORED = -100
Sample = tuple[list[int], list[int]]  # Ids and labels.


def completions(path: Path, _: dict[str, Any], tokenizer: Any) -> list[Sample]:
    samples = []
    for line in path.read_text(encoding="utf-8").splitlines():
        prompt, completion = tokenizer([json.loads(line)[key] for key in ("prompt", "completion")]).input_ids
        completion.append(tokenizer.eos_token_id)
        samples.append((prompt + completion, [IGNORED] * len(prompt) + completion))
    return samples


def labelled_texts(path: Path, data: dict[str, Any], tokenizer: Any) -> list[Sample]:
    with path.open(newline="", encoding="utf-8") as file:
        texts, labels = zip(
            *((row[data["text"]], row[data["target"]]) for row in csv.DictReader(file)), strict=True
        )
    classes = sorted(set(labels))
    encoded = tokenizer(list(texts), truncation=True, max_length=data["context"]).input_ids
    return [(ids, [classes.index(label)]) for ids, label in zip(encoded, labels, strict=True)]


# For each data type, how to read it and which model learns from it.
DATA_TYPES: dict[str, tuple[Callable[..., list[Sample]], Any]] = {
    "jsonl": (completions, transformers.AutoModelForCausalLM),
    "text_table": (labelled_texts, transformers.AutoModelForSequenceClassification),
}


def collate(samples: list[Sample], device: torch.device) -> dict[str, Tensor]:
    def padded(rows: list[list[int]], padding: int) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], True, padding).to(device)

    return {
        "input_ids": padded([ids for ids, _ in samples], 0),
        "attention_mask": padded([[1] * len(ids) for ids, _ in samples], 0),
        "labels": padded([labels for _, labels in samples], IGNORED),
    }


class Peer:
    def __init__(self, args: argparse.Namespace) -> None:
        self.library_mb = peak_resident_mb()
        self.device = args.device
        self.bf16 = args.precision == "bf16"
        workload = json.loads(args.workload.read_text(encoding="utf-8"))
        name, data, lora = (
            workload["model"]["path"].removeprefix("hf://"),
            workload["data"],
            workload.get("lora"),
        )
        read, model_class = DATA_TYPES[data["type"]]

        samples = read(
            args.workload.parent / data["train"], data, transformers.AutoTokenizer.from_pretrained(name)
        )
        samples.sort(key=lambda sample: len(sample[0]))
        size = workload["train"]["batch_size"]
        self.batches = [
            collate(samples[first : first + size], self.device) for first in range(0, len(samples), size)
        ]

        model = model_class.from_pretrained(
            name, dtype=torch.bfloat16 if self.bf16 and lora else torch.float32
        )
        if lora:
            adapters = peft.LoraConfig(r=lora["rank"], lora_alpha=lora["alpha"], target_modules="all-linear")
            model = peft.get_peft_model(model, adapters)
        self.model = model.to(self.device).train()
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(trained, lr=workload["optimizer"]["lr"], fused=True)

    def step(self, batch: dict[str, Tensor]) -> None:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            loss = self.model(**batch).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def epoch(self) -> None:
        for batch in self.batches:
            self.step(batch)

    def prepare(self) -> dict[str, Any]:
        """A GPU's libraries get ready for each shape apart."""
        for batch in self.batches[: None if self.device.type == "cuda" else 1]:
            self.step(batch)
        return {}

    def turn(self, epochs: int) -> dict[str, Any]:
        laps = [seconds_per_call(self.epoch, 1, self.device) for _ in range(epochs)]
        return {
            "step_ms": 1e3 * statistics.median(laps) / len(self.batches),
            "steps": epochs * len(self.batches),
            **memory_report(self.device, self.library_mb),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a file of bench/fine-tuning")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    transformers.logging.disable_progress_bar()
    peer = Peer(configure(parser))
    serve(peer.prepare, peer.turn)


if __name__ == "__main__":
    main()
