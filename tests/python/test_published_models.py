"""Published weights give their authors' results. `make test-pretrained` downloads 1.8 GB and runs these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.torch import load_file
from transformers import (
    AutoImageProcessor,
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    AutoTokenizer,
)

import hugging_face as hf
import llama_cpp
from runs import ROOT, normal, write_config

pytestmark = pytest.mark.pretrained

FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer*.json",
    "special_tokens_map.json",
    "vocab.json",
    "merges.txt",
    "README.md",
    "preprocessor_config.json",
]
STORY = "In 1859, a naïve botanist counted 1,204 clones of one aspen. They all shared a single root, and"
CHAT = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
PROMPTS = {
    "openai-community/gpt2": STORY,
    "distilbert/distilgpt2": STORY,
    "HuggingFaceTB/SmolLM2-135M-Instruct": CHAT,
}


def download(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=FILES))


@pytest.mark.parametrize("name", PROMPTS)
@torch.no_grad()
def test_a_language_model_gives_the_text_and_the_loss_of_transformers(ramet, tmp_path, name):
    folder = download(name)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = hf.our_greedy_text(ramet, folder, PROMPTS[name], 30)
    print(f"\n{text!r}")
    assert text == hf.greedy_text(model, tokenizer, PROMPTS[name], 30)

    ids = np.array([tokenizer.encode(STORY + text)])
    hf.write_tuning_config(tmp_path, ids, model={"type": "pretrained", "path": str(folder)})
    loss = ramet.json("train", "net.json")["metrics"]["validation"]["loss"]
    hf.assert_close(torch.tensor(loss, dtype=torch.float64), hf.loss(model, ids))

    ramet("export", "run", "--format", "hf", "-o", "out")
    torch.testing.assert_close(
        hf.load_model(tmp_path / "out").state_dict(), model.state_dict(), rtol=0, atol=0
    )
    assert AutoTokenizer.from_pretrained(tmp_path / "out").encode(text) == tokenizer.encode(text)
    rewritten = {"config.json", "generation_config.json", "model.safetensors"}
    for file in folder.iterdir():
        assert file.name in rewritten or (tmp_path / "out" / file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize("lacking", ["vocab.json", "tokenizer.json"])
@pytest.mark.parametrize("name", [*PROMPTS, "FacebookAI/roberta-base"])
def test_a_tokenizer_gives_the_ids_of_transformers(ramet, test_program, tmp_path, name, lacking):
    folder = snapshot_download(name, allow_patterns=[file for file in FILES if file != "model.safetensors"])
    shutil.copytree(folder, tmp_path / "base", ignore=shutil.ignore_patterns(lacking, "*.safetensors"))
    text = CHAT + STORY + "  12\n\n 3 <mask> </s>" + (ROOT / "docs" / "modules.md").read_text()
    expected = AutoTokenizer.from_pretrained(tmp_path / "base").encode(text, verbose=False)
    assert hf.our_ids(ramet, test_program, text) == expected


@torch.no_grad()
def test_the_resnet_of_timm_gives_its_logits(ramet, tmp_path):
    folder, images = download("timm/resnet18.a1_in1k"), normal(3, 3, 224, 224)
    write_config(tmp_path, inputs=images, init={"weights": str(folder)}, train={"steps": 0})
    ramet("train", "net.json", "--set", 'model={"type": "resnet", "num_classes": 1000}')
    model = torchvision.models.resnet18().eval()  # The same network as timm's, under the same names.
    model.load_state_dict(load_file(folder / "model.safetensors"))
    hf.assert_close(hf.our_outputs(ramet), model(torch.from_numpy(images)))


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_llama_cpp_gives_our_ids_and_our_text(ramet, tmp_path, name):
    folder, file = download(name), tmp_path / "model.gguf"
    assert not ramet("export", folder, "--format", "gguf", "-o", file).stderr
    text = STORY + CHAT + (ROOT / "docs" / "text.md").read_text()
    assert llama_cpp.ids(file, text) == AutoTokenizer.from_pretrained(folder).encode(text)
    for prompt in {STORY, PROMPTS[name]}:
        ours = ramet.json("generate", folder, "--prompt", prompt, "--max-tokens", 30, "--temperature", 0)
        end = "<|im_end|> [end of text]\n" if ours["stop_reason"] == "end_of_text" else ""
        assert llama_cpp.completion(file, prompt, 30).decode() == ours["completion"] + end


@pytest.mark.parametrize(
    "name", ["google/vit-base-patch16-224", "microsoft/resnet-50", "facebook/dinov2-small"]
)
@torch.no_grad()
def test_a_model_of_images_gives_the_logits_of_transformers(ramet, tmp_path, name):
    folder = download(name)
    for label in "ab":
        (tmp_path / "photos" / label).mkdir(parents=True)
        noise = np.random.default_rng(ord(label)).integers(256, size=(12, 16, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((400, 301)).save(tmp_path / "photos" / label / "photo.png")
    if "dinov2" in name:  # It has no head, so Transformers gets the one that Ramet draws.
        data = {"type": "image_folder", "train": "photos"}
        config = {"model": {"type": "pretrained", "path": str(folder)}, "data": data, "train": {"steps": 0}}
        (tmp_path / "net.json").write_text(json.dumps(config))
        ramet("train", "net.json", "-o", "run")
        ramet("export", "run", "--format", "hf", "-o", "out")
        folder = tmp_path / "out"
    model = AutoModelForImageClassification.from_pretrained(folder)
    photos = [Image.open(tmp_path / "photos" / label / "photo.png") for label in "ab"]
    pixels = AutoImageProcessor.from_pretrained(folder)(photos, return_tensors="pt").pixel_values
    np.save(tmp_path / "x.npy", pixels)
    expected = model(pixels).logits
    hf.assert_close(hf.our_outputs(ramet, folder), expected)
    ramet("predict", folder, "photos", "-o", "photos.npy")
    hf.assert_close(torch.from_numpy(np.load(tmp_path / "photos.npy")), expected, 0.3)
