"""Usage: classify_peers.py CONFIG RUN OTHER.csv
Trains the recipe of `ramet init classify` in Transformers, on the same rows and on one thread, and
TF-IDF with logistic regression too. It fails if RUN scores more than a point below the first on OTHER, or
not above the second. It takes too long for a test suite."""

import copy
import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline

# Texts of like length are padded together, which gives a batch the same gradient for far less work.
SLICE = 4


def ramet(*arguments) -> dict:
    done = subprocess.run(["ramet", *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


class Peer:
    def __init__(self, config_file: Path):
        checked = ramet("check", config_file, "--samples", 10**9)
        self.config = checked["config"]
        self.steps = checked["steps"]
        self.classes = checked["preprocessing"]["classes"]
        self.name = json.loads(config_file.read_text())["model"]["path"].removeprefix("hf://")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.name)
        self.labeled = self.read(self.config["data"]["train"])
        # `check` shows the training rows in the file's order, and the others are held out.
        shown = [sample["ids"] for sample in reversed(checked["samples"])]
        self.train, self.held_out = [], []
        for row in self.labeled:
            is_trained = bool(shown) and shown[-1] == row["ids"] and shown.pop()
            (self.train if is_trained else self.held_out).append(row)
        assert not shown, "Ramet's ids are not those of Transformers"

    def read(self, file) -> list[dict]:
        data = self.config["data"]
        with Path(file).open(newline="", encoding="utf-8-sig") as table:
            rows = [(row[data["text"]], row[data["target"]]) for row in csv.DictReader(table)]
        encoded = self.tokenizer([text for text, _ in rows], truncation=True, max_length=data["context"])
        return [
            {"text": text, "ids": ids, "label": self.classes.index(label)}
            for (text, label), ids in zip(rows, encoded["input_ids"], strict=True)
        ]

    def slices(self, rows):
        rows = sorted(rows, key=lambda row: len(row["ids"]))
        for first in range(0, len(rows), SLICE):
            some = rows[first : first + SLICE]
            inputs = self.tokenizer.pad({"input_ids": [row["ids"] for row in some]}, return_tensors="pt")
            yield inputs, torch.tensor([row["label"] for row in some])

    @torch.no_grad()
    def score(self, model, rows, metric) -> float:
        model.eval()
        pairs = [(labels, model(**inputs).logits.argmax(1)) for inputs, labels in self.slices(rows)]
        return metric(*map(torch.cat, zip(*pairs, strict=True)))

    def fine_tune(self):
        """Returns the model of the epoch with the best macro F1."""
        settings, adamw = self.config["train"], self.config["optimizer"]
        torch.manual_seed(self.config["seed"])
        kind = transformers.AutoModelForSequenceClassification
        model = kind.from_pretrained(self.name, num_labels=len(self.classes))
        body = [tensor for name, tensor in model.named_parameters() if not name.startswith("classifier.")]
        groups = [{"params": body}, {"params": model.classifier.parameters(), "lr": adamw["groups"][0]["lr"]}]
        optimizer = torch.optim.AdamW(groups, lr=adamw["lr"], weight_decay=adamw["weight_decay"], fused=True)
        warmup = self.config["schedule"]["warmup_steps"]
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, warmup, self.steps)
        best = (-1, None)
        for epoch in range(settings["epochs"]):
            model.train()
            for batch in torch.randperm(len(self.train)).split(settings["batch_size"]):
                for inputs, labels in self.slices([self.train[i] for i in batch]):
                    (model(**inputs, labels=labels).loss * len(labels) / len(batch)).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings["clip_grad_norm"])
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            f1 = self.score(model, self.held_out, lambda *both: f1_score(*both, average="macro"))
            print(f"Transformers, epoch {epoch + 1}: macro F1 {f1:.4f} on the held-out rows", flush=True)
            if f1 > best[0]:
                best = (f1, copy.deepcopy(model))
        return best[1]


def tf_idf_accuracy(labeled, other) -> float:
    """Words and pairs of words, with the penalty that cross-validation picks."""
    regression = LogisticRegressionCV(
        l1_ratios=[0], scoring="accuracy", max_iter=1000, use_legacy_attributes=False
    )
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2), regression)
    model.fit([row["text"] for row in labeled], [row["label"] for row in labeled])
    return model.score([row["text"] for row in other], [row["label"] for row in other])


def main(config: Path, run: Path, other_file: Path) -> int:
    torch.set_num_threads(1)
    peer = Peer(config)
    other = peer.read(other_file)
    baseline = tf_idf_accuracy(peer.labeled, other)
    print(f"TF-IDF: accuracy {baseline:.4f}", flush=True)
    start = time.process_time()
    model = peer.fine_tune()
    seconds = time.process_time() - start
    theirs = peer.score(model, other, accuracy_score)
    print(f"Transformers: accuracy {theirs:.4f}, after {seconds:.0f} CPU seconds of training", flush=True)
    ours = ramet("eval", run, other_file, "--threads", 1)["accuracy"]
    print(f"Ramet: accuracy {ours:.4f}")
    return 0 if ours >= theirs - 0.01 and ours > baseline else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
