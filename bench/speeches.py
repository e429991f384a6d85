"""Makes the data of the fine-tuning workloads from Tiny Shakespeare, whose speeches differ much in length."""

import csv
import hashlib
import itertools
import json
import random
import subprocess

from programs import BENCH, ProgramError

DATASETS = BENCH.parent / "datasets"
PLAYS = DATASETS / "tiny-shakespeare.txt"
SOURCE = "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt"
SHA256 = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"
DIALOGUES = 64
LABELLED = 512


def read_plays() -> str:
    DATASETS.mkdir(exist_ok=True)
    if not PLAYS.exists():
        subprocess.run([BENCH.parent / "scripts" / "download.sh", SOURCE, PLAYS], check=False)
    content = PLAYS.read_bytes() if PLAYS.exists() else b""
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise ProgramError(f"{PLAYS} is missing or damaged; put {SOURCE} there")
    return content.decode()


def write_data() -> None:
    parts = (paragraph.partition(":\n") for paragraph in read_plays().split("\n\n"))
    exchanges = list(itertools.pairwise((speaker, words) for speaker, colon, words in parts if colon))
    random.Random(0).shuffle(exchanges)

    folder = DATASETS / "speeches"
    folder.mkdir(exist_ok=True)
    lines = (
        json.dumps({"prompt": f"{first}:\n{words}\n\n{second}:\n", "completion": reply}) + "\n"
        for (first, words), (second, reply) in exchanges[:DIALOGUES]
    )
    (folder / "dialogue.jsonl").write_text("".join(lines), encoding="utf-8")
    with (folder / "speeches.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["text", "label"])
        for (_, words), _ in exchanges[:LABELLED]:
            table.writerow([words, "question" if "?" in words else "statement"])
