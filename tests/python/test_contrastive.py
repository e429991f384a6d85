"""The task contrastive takes the steps of sentence-transformers, on any devices."""

import json
import random

import pytest
import torch
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.util import cos_sim
from transformers import AutoModel

from conftest import needs_simulator, simulated
from encoders import save_model
from replicas import assert_runs_agree, assert_same_bytes, needs_mpi, on_ranks
from runs import assert_mentions, last, metrics
from texts import write_table

COLUMNS = ["anchor", "positive", "negative"]
LR = 0.02
WORDS = "abcdefghij"


def save_bert(folder, **settings) -> None:
    save_model(folder, "bert", AutoModel, **settings)


def distinct_rows(count: int, width: int = 2) -> list[list[str]]:
    """Each row's texts start with the same word, so there is something to learn."""
    draw, seen, rows = random.Random(0), set(), []
    while len(rows) < count:
        topic = draw.choice(WORDS)
        row = [" ".join([topic, *draw.choices(WORDS, k=draw.randint(1, 7))]) for _ in range(width)]
        if len(seen | set(row)) == len(seen) + width:
            seen |= set(row)
            rows.append(row)
    return rows


def write_run(folder, rows, dropout=0.0, **train) -> None:
    save_bert(folder / "base")
    write_table(folder / "pairs.csv", COLUMNS[: len(rows[0])], rows)
    files = {"train": "pairs.csv", "validation": "pairs.csv", "shuffle": False}
    config = {
        "model": {"type": "pretrained", "path": "base", "dropout": dropout},
        "data": {"type": "text_table", "text": COLUMNS[: len(rows[0])], **files},
        "optimizer": {"type": "sgd", "lr": LR},
        "train": {"batch_size": 7, "steps": 4, "log_every": 1, "precision": "fp64"} | train,
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config))


def their_model(folder) -> SentenceTransformer:
    return SentenceTransformer(str(folder), device="cpu").double().eval()


def their_loss(model, rows) -> torch.Tensor:
    columns = [model.preprocess(list(column)) for column in zip(*rows, strict=True)]
    return MultipleNegativesRankingLoss(model)(columns, None)


def their_retrieval(model, rows) -> dict:
    corpus = {text: text for row in rows for text in row[1:]}
    relevant = {row[0]: {other[1] for other in rows if other[0] == row[0]} for row in rows}
    queries = {str(i): row[0] for i, row in enumerate(rows)}
    judge = InformationRetrievalEvaluator(
        queries, corpus, {i: relevant[text] for i, text in queries.items()}, mrr_at_k=[99], write_csv=False
    )
    scores = judge(model)
    return {"accuracy": scores["cosine_accuracy@1"], "mrr": scores["cosine_mrr@99"]}


@pytest.mark.parametrize(
    ("count", "width", "batch_size", "batches"),
    [(17, 2, 7, [(0, 7), (7, 14), (14, 17)]), (9, 3, 4, [(0, 4), (4, 9)])],
    ids=["a short last batch", "hard negatives, and a lone last sample"],
)
def test_the_steps_are_those_of_sentence_transformers(ramet, tmp_path, count, width, batch_size, batches):
    rows = distinct_rows(count, width)
    write_run(tmp_path, rows, batch_size=batch_size, accumulation_steps=2)
    ramet("train", "net.json", "--devices", "cpu:0-1")

    model, losses = their_model(tmp_path / "base"), []
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    for first, end in (batches * 2)[:4]:
        loss = their_loss(model, rows[first:end])
        losses.append(loss.item())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    run = tmp_path / "run"
    assert [line["loss"] for line in metrics(run, "train")] == pytest.approx(losses, rel=1e-8)
    trained, start = load_file(last(run)), load_file(tmp_path / "base/model.safetensors")
    assert max((trained["bert." + name] - start[name]).abs().max() for name in start) > 0.01
    for name, expected in model[0].auto_model.named_parameters():
        torch.testing.assert_close(trained["bert." + name], expected.detach(), rtol=0, atol=1e-8)
    loss = sum(their_loss(model, rows[first:end]).item() * (end - first) for first, end in batches) / count
    expected = {"loss": loss} | their_retrieval(model, rows)
    for scores in (metrics(run, "validation")[-1], ramet.json("eval", "run")):
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-7)

    ramet("export", "run", "--format", "hf", "-o", "out")
    texts = [row[1] for row in rows]
    assert SentenceTransformer(str(tmp_path / "out")).encode(texts) == pytest.approx(
        model.encode(texts), abs=1e-4
    )


def test_a_batch_too_large_to_score_at_once(ramet, tmp_path):
    rows = distinct_rows(300)
    write_run(tmp_path, rows, batch_size=300, steps=1, accumulation_steps=7)
    ramet("train", "net.json", "--set", "data.validation=null")
    model = their_model(tmp_path / "base")
    their_loss(model, rows).backward()
    name, table = next(model[0].auto_model.named_parameters())
    trained = load_file(last(tmp_path / "run"))["bert." + name]
    torch.testing.assert_close(trained, table.detach() - LR * table.grad, rtol=0, atol=1e-8)


def test_a_repeated_text_is_no_negative_of_its_own_pairs(ramet, tmp_path):
    a, b, c, p, q, r = (row[0] for row in distinct_rows(6))
    rows = [[a, p], [b, p], [a.upper(), q], [c, q], [r, a], [c, c]]
    # The first anchor, for one, loses the other p, both q's, which it has as A, and itself.
    hidden = [[1, 2, 3, 4], [0], [0, 1, 3, 4], [2, 5], [], [2, 3]]
    write_run(tmp_path, rows, steps=1)
    ramet("train", "net.json", "--devices", "cpu:0-2")
    ramet(
        "train",
        "net.json",
        "--set",
        "task.type=contrastive",
        "--set",
        "task.mask_duplicates=false",
        "-o",
        "plain",
    )

    model = their_model(tmp_path / "base")
    logits = 20 * cos_sim(*(model.encode(list(column)) for column in zip(*rows, strict=True)))
    for row, columns in enumerate(hidden):
        logits[row, columns] = -torch.inf
    expected = torch.nn.functional.cross_entropy(logits, torch.arange(len(rows))).item()
    assert metrics(tmp_path / "run", "train")[0]["loss"] == pytest.approx(expected, rel=1e-6)
    assert metrics(tmp_path / "plain", "train")[0]["loss"] == pytest.approx(their_loss(model, rows).item())


def test_retrieval_counts_each_text_once_and_takes_any_right_one(ramet, tmp_path):
    rows = distinct_rows(12)
    rows += [[rows[i][0], rows[i + 1][1]] for i in range(6)]
    write_run(tmp_path, rows, steps=0)
    ramet("train", "net.json")
    scores, expected = ramet.json("eval", "run"), their_retrieval(their_model(tmp_path / "base"), rows)
    assert 0 < expected["accuracy"] < 1
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@pytest.fixture
def with_dropout(tmp_path):
    """The last batch has two samples, which leaves a third device without any."""
    write_run(tmp_path, distinct_rows(16, 3), dropout=0.2)
    config = json.loads((tmp_path / "net.json").read_text())
    config["data"]["shuffle"] = True
    (tmp_path / "net.json").write_text(json.dumps(config))


def settings(**train) -> list[str]:
    return [word for key, value in train.items() for word in ("--set", f"train.{key}={value}")]


def test_devices_and_accumulation_change_only_the_rounding(ramet, tmp_path, with_dropout):
    ramet("train", "net.json", "-o", "one")
    for index, options in enumerate(
        [
            ["--devices", "cpu:0-1"],
            ["--devices", "cpu:0-2", *settings(accumulation_steps=2)],
            ["--devices", "cpu:0-2", *settings(sharding="gradients")],
            [*settings(accumulation_steps=3), "--set", "model.activation_checkpointing=true"],
        ]
    ):
        ramet("train", "net.json", "-o", index, *options)
        assert_runs_agree(tmp_path / str(index), tmp_path / "one", 1e-10)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_virtual_replicas_keep_the_bits_across_devices_and_a_resume(ramet, tmp_path, with_dropout, precision):
    options = settings(virtual_replicas=3, accumulation_steps=2, precision=precision)
    ramet("train", "net.json", *options, "-o", "one")
    ramet("train", "net.json", *options, "--stop-after", 1, "--devices", "cpu:0-1")
    ramet("train", "net.json", *options, "--resume", "--devices", "cpu:0-2")
    assert_same_bytes(tmp_path / "run", tmp_path / "one")


@needs_mpi
def test_processes_share_their_negatives(ramet, tmp_path, with_dropout):
    options = settings(virtual_replicas=3, precision="fp32")
    ramet("train", "net.json", *options, "-o", "one")
    on_ranks(ramet, 2)("train", "net.json", *options)
    assert_same_bytes(tmp_path / "run", tmp_path / "one")


@needs_simulator
def test_simulated_gpus_agree_with_the_cpu(ramet, tmp_path):
    write_run(tmp_path, distinct_rows(3), dropout=0.2, steps=1, precision="fp32", accumulation_steps=2)
    ramet("train", "net.json", "-o", "one")
    done = ramet("train", "net.json", "--devices", "cuda:0-1", env=simulated(devices=2))
    assert "CUDA graph" not in done.stderr
    assert_runs_agree(tmp_path / "run", tmp_path / "one", 1e-3)


def test_check_sizes_a_step_by_its_micro_batches(ramet, tmp_path):
    write_run(tmp_path, distinct_rows(400), batch_size=400)
    sizes = [ramet.json("check", "net.json", *settings(accumulation_steps=n))["memory_mb"] for n in (1, 10)]
    assert sizes[1] < sizes[0]


def test_what_has_no_negatives_or_no_embeddings_is_refused(ramet, tmp_path):
    write_run(tmp_path, distinct_rows(4))

    def error(*assignments: str) -> str:
        return ramet("check", "net.json", *(f"--set={each}" for each in assignments), status=2).stderr

    assert_mentions(error("train.batch_size=1"), "train.batch_size", "negatives")
    assert_mentions(error("task.type=contrastive", "data.text=anchor"), "two or three columns")
    assert_mentions(error("task.type=supervised"), "for the task contrastive")
    assert_mentions(error("loss.type=mse"), "a loss of its own")


def init(ramet, file, header, rows, *options, status=0):
    write_table(ramet.folder / file, header, rows)
    return ramet("init", "embed", "--data", file, "--model", "base", *options, status=status)


def test_inits_config_learns_to_retrieve(ramet, tmp_path):
    save_bert(tmp_path / "base", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    faster = ["--set", "optimizer.lr=0.01", "--set", "train.epochs=6"]
    (tmp_path / "net.json").write_text(
        init(ramet, "pairs.jsonl", ["a", "b"], distinct_rows(400), *faster).stdout
    )
    ramet("train", "net.json", "-o", "run")
    ramet("train", "net.json", "-o", "start", "--set", "train.steps=0")
    before, after = ramet.json("eval", "start"), ramet.json("eval", "run")
    assert after["mrr"] == max(line["mrr"] for line in metrics(tmp_path / "run", "validation"))
    assert after["loss"] < before["loss"] and after["mrr"] > before["mrr"]


def test_init_finds_the_columns_or_asks(ramet, tmp_path):
    save_bert(tmp_path / "base")
    triples = distinct_rows(12, 3)

    def found(header, rows, *options) -> list[str]:
        return json.loads(init(ramet, "pairs.csv", header, rows, *options).stdout)["data"]["text"]

    def error(header, rows, *options) -> str:
        return init(ramet, "pairs.csv", header, rows, *options, status=2).stderr

    assert found(["Negative", "Answer", "Query"], triples) == ["Query", "Answer", "Negative"]
    numbered = [[f"r{i}", i, *row[:2]] for i, row in enumerate(triples)]
    assert found(["id", "year", "body", "question"], numbered) == ["question", "body"]
    assert found(["a", "b", "c"], triples, "--text", "c", "--text", "a") == ["c", "a"]
    sentences, pairs = ["tea", "a tea is no cake"], [row[:2] for row in triples]
    assert found(sentences, pairs) == ["column_1", "column_2"]
    assert found(sentences, pairs, "--header") == sentences
    assert_mentions(error(["a", "b", "c"], triples), "unclear", "--text", '"c"')
    assert_mentions(error(["a", "b", "c"], triples, "--text", "a"), "two columns")
    graded = [[*row[:2], i % 2] for i, row in enumerate(triples)]
    assert_mentions(error(["sentence1", "sentence2", "label"], graded), '"label"', "init classify")
    assert_mentions(error(["anchor", "positive"], [triples[0][:2]]), "only one")
