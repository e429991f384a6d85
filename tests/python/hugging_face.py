"""Makes small Hugging Face folders, and asks Transformers what a model should give."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer, processors

from runs import labels, last

transformers.logging.disable_progress_bar()

VOCAB_SIZE = 300
END, BEGIN, STOP = "<|endoftext|>", "<|begin|>", "<|stop|>"
SPECIAL_IDS = {"vocab_size": VOCAB_SIZE, "bos_token_id": 1, "eos_token_id": 2}
GPT2 = {
    "n_layer": 2,
    "n_head": 2,
    "n_embd": 16,
    "n_positions": 48,
    "resid_pdrop": 0,
    "embd_pdrop": 0,
    "attn_pdrop": 0,
}
LLAMA = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 48,
}
WINDOW = 5
QWEN = LLAMA | {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1}
# Each family that shares Llama's decoder, with all that sets it apart switched on.
FAMILIES = {
    "mistral": LLAMA | {"sliding_window": WINDOW},
    "qwen2": QWEN,
    "qwen3": QWEN | {"head_dim": 8},
    "smollm3": LLAMA | {"num_hidden_layers": 4, "pad_token_id": 0},
    "gemma3_text": LLAMA
    | {"num_hidden_layers": 6, "head_dim": 8, "query_pre_attn_scalar": 12, "sliding_window": WINDOW},
}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
MULTIMODAL_GEMMA = {
    "text_config": FAMILIES["gemma3_text"] | SPECIAL_IDS,
    "vision_config": VISION | {"image_size": 8, "patch_size": 4},
    "mm_tokens_per_image": 4,
}
IDS = labels(VOCAB_SIZE, 6, 21)
CHAT_TEMPLATE = "{% for message in messages %}[{{ message['content'] }}]{% endfor %}"


@cache
def small_tokenizer():
    """Like a chat model's, it starts each text with a token, and has an end token of its own."""
    bpe = ByteLevelBPETokenizer()
    text = " ".join(f"the {word} of {number}" for number, word in enumerate(dir(str) * 2))
    bpe.train_from_iterator([text], VOCAB_SIZE, special_tokens=[END, BEGIN, STOP], show_progress=False)
    bpe.post_processor = processors.TemplateProcessing(single=f"{BEGIN} $A", special_tokens=[(BEGIN, 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer, bos_token=BEGIN, eos_token=STOP, chat_template=CHAT_TEMPLATE
    )


def save_model(folder: Path, model_type: str, **settings):
    """Every weight is random, so that no norm or bias can be mistaken for another."""
    sizes = ({"gpt2": GPT2, "llama": LLAMA} | FAMILIES).get(model_type, {})
    config = transformers.AutoConfig.for_model(model_type, **(sizes | SPECIAL_IDS | settings))
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    small_tokenizer().save_pretrained(folder)
    return model


def load_model(folder: Path, **options):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model


def edit_json(file: Path, **changes) -> None:
    file.write_text(json.dumps(json.loads(file.read_text()) | changes, indent=1))


def write_tuning_config(folder: Path, ids: np.ndarray = IDS, **sections) -> None:
    """net.json, for the model in base/ and the next-token task on `ids`. `sections` replace its own."""
    np.save(folder / "x.npy", ids[:, :-1])
    np.save(folder / "y.npy", ids[:, 1:])
    files = {"inputs": "x.npy", "targets": "y.npy"}
    config = {
        "model": {"type": "pretrained", "path": "base"},
        "data": {"type": "npy", "train": files, "validation": files, "shuffle": False},
        "optimizer": {"type": "sgd", "lr": 0.1},
        "train": {"batch_size": len(ids), "steps": 0},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config | sections))


def logits(model, ids: np.ndarray = IDS) -> torch.Tensor:
    return model(torch.from_numpy(ids[:, :-1])).logits


def loss(model, ids: np.ndarray = IDS) -> torch.Tensor:
    """In float64, since PyTorch's float32 sum over 50,000 tokens is off by 1e-4."""
    return torch.nn.functional.cross_entropy(logits(model, ids).double().mT, torch.from_numpy(ids[:, 1:]))


def our_outputs(ramet, run="run") -> torch.Tensor:
    ramet("predict", run, "x.npy", "-o", "outputs.npy")
    return torch.from_numpy(np.load(ramet.folder / "outputs.npy"))


def our_ids(ramet, test_program, text: str, source: str = "base") -> list[int]:
    """The ids of a run that has the tokenizer `source`, and a GPT-2 of its own. The run is left in run/."""
    (ramet.folder / "text.txt").write_text(text)
    config = {
        "model": {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 2},
        "data": {"type": "text", "train": "text.txt", "context": 4, "tokenizer": source},
        "train": {"batch_size": 1, "steps": 0},
        "output": "run",
    }
    (ramet.folder / "net.json").write_text(json.dumps(config))
    assert "warning" not in ramet("train", "net.json").stderr
    done = test_program("tokenize")("encode", last(ramet.folder / "run", "tokenizer.json"), "text.txt")
    return [int(word) for word in done.stdout.split()]


def assert_close(ours, theirs, tolerance=1e-4) -> None:
    print(f"\nlargest error {(ours - theirs).abs().max().item():.1e}")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)


def greedy_text(model, tokenizer, prompt: str, tokens: int) -> str:
    """The prompt and its continuation, without an end token."""
    inputs = tokenizer(prompt, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=tokens, do_sample=False)[0, inputs.input_ids.shape[1] :]
    ended = ids[-1].item() in np.ravel(model.generation_config.eos_token_id)
    return prompt + tokenizer.decode(ids[:-1] if ended else ids)


def our_greedy_text(ramet, source, prompt: str, tokens: int) -> str:
    return ramet.json("generate", source, "--prompt", prompt, "--max-tokens", tokens, "--temperature", 0)[
        "text"
    ]
