"""Makes small folders of BERT and its relatives, and tables of texts for them."""

import csv
import json
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import hugging_face as hf

TEXTS = [
    "a fine day",
    "the cat sat on the mat and then it ran away from home",
    "no",
    "dogs bark at night",
    "one two three four five",
    "so it goes",
]
OTHERS = TEXTS[2:] + TEXTS[:2]
CLASSES = ["bad", "fair", "good"]
LABELS = [0, 2, 1, 1, 0, 2]
SIZES = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 80}
MLP = {"intermediate_size": 20}
# Each with all that sets it apart switched on.
FAMILIES = {
    "bert": MLP,
    "distilbert": {"hidden_dim": 20},
    "roberta": MLP | {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "xlm-roberta": MLP | {"hidden_act": "gelu_new"},
    "modernbert": MLP | {"num_hidden_layers": 4, "local_attention": 6, "pad_token_id": 0},
}


def small_tokenizer(model_type: str):
    """Each letter is a token."""
    letters = list("abcdefghijklmnopqrstuvwxyz")
    if "roberta" in model_type:
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", *letters]
        return transformers.RobertaTokenizer({token: i for i, token in enumerate(tokens)}, [])
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *("##" + each for each in letters)]
    return transformers.BertTokenizer({token: i for i, token in enumerate(tokens)})


def save_model(folder: Path, model_type="bert", kind=AutoModelForSequenceClassification, **settings):
    """Every weight is random, so that no norm or bias can be mistaken for another."""
    tokenizer = small_tokenizer(model_type)
    shared = SIZES | {"vocab_size": len(tokenizer), "id2label": dict(enumerate(CLASSES))}
    config = transformers.AutoConfig.for_model(model_type, **(shared | FAMILIES[model_type] | settings))
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model


def write_config(folder: Path, targets=None, data=None, model=None, **sections) -> None:
    """texts.csv, and net.json for one step on it with the model in base/. `data` and `model` amend those."""
    with (folder / "texts.csv").open("w", newline="") as file:
        rows = zip(TEXTS, OTHERS, targets or [CLASSES[label] for label in LABELS], strict=True)
        csv.writer(file).writerows([("text", "other", "label"), *rows])
    config = {
        "model": {"type": "pretrained", "path": "base"} | (model or {}),
        "data": {"type": "text_table", "train": "texts.csv", "target": "label"} | (data or {}),
        "optimizer": {"type": "sgd", "lr": 0.5},
        "train": {"batch_size": len(TEXTS), "steps": 1},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config | sections))


def tokens(folder: Path, pairs: bool = False) -> dict:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer(TEXTS, OTHERS if pairs else None, padding=True, truncation=True, return_tensors="pt")


def load_model(folder: Path, kind=AutoModelForSequenceClassification):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def our_outputs(ramet, source="run", *options) -> torch.Tensor:
    ramet("predict", source, "texts.csv", "-o", "outputs.npy", *options)
    return torch.from_numpy(np.load(ramet.folder / "outputs.npy"))


def assert_close(ours, theirs, tolerance=1e-4) -> None:
    hf.assert_close(ours.double(), torch.as_tensor(theirs).detach().double(), tolerance)
