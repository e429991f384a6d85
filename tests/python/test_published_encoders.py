"""Published encoders give their authors' results. `make test-pretrained` downloads 0.5 GB and runs these."""

import csv

import pytest
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from encoders import assert_close, our_outputs
from onnx_judge import checked_session
from runs import ROOT

pytestmark = pytest.mark.pretrained

TEXTS = [
    "A naïve, charming film; I loved it!",
    'The worst "coffee" that I have had.\nNever again 😡',
    "北京 is large.",
    (ROOT / "docs" / "modules.md").read_text()[:4000],
]


@pytest.fixture(autouse=True)
def table(tmp_path):
    with (tmp_path / "texts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text",), *zip(TEXTS)])


def test_minilm_gives_the_embeddings_of_sentence_transformers(ramet, tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = SentenceTransformer(name)
    expected = model.encode(TEXTS, convert_to_tensor=True)
    assert_close(our_outputs(ramet, f"hf://{name}"), expected)
    ramet("export", f"hf://{name}", "--format", "hf", "-o", "out")
    assert_close(expected, SentenceTransformer(str(tmp_path / "out")).encode(TEXTS))
    ramet("export", f"hf://{name}", "--format", "onnx", "-o", "net.onnx")
    inputs = model.tokenizer(TEXTS, padding=True, truncation=True, return_tensors="np")
    assert_close(expected, checked_session(tmp_path / "net.onnx").run(None, dict(inputs))[0])


@torch.no_grad()
def test_distilbert_gives_the_logits_of_transformers(ramet):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    inputs = AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, truncation=True, return_tensors="pt")
    expected = AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits
    assert_close(our_outputs(ramet, f"hf://{name}"), expected)
