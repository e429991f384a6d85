"""Asks llama.cpp's programs what a GGUF file gives."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np

# By default, attention rounds its keys and values to 16 bits.
EXACT = ["-t", 1, "-ctk", "f32", "-ctv", "f32", "-fa", "off", "--no-warmup", "-fit", "off"]
STOPPED = b" [end of text]\n"


def run(program: str, *arguments, **options) -> bytes:
    command = [Path(sys.executable).parent / program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=120, **({"input": b""} | options))
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    return done.stdout


def ids(file: Path, text: str) -> list[int]:
    arguments = ["-m", file, "--stdin", "--ids", "--no-escape", "--log-disable"]
    return json.loads(run("llama-tokenize", *arguments, input=text.encode()))


def completion(file: Path, prompt: str, tokens: int, *more) -> bytes:
    """The greedy continuation. If an end token stops it, that follows, and `STOPPED`."""
    arguments = ["-m", file, "-p", prompt, "-n", tokens, "--temp", 0, "--special", "--no-escape", *EXACT]
    text = run("llama-completion", *arguments, "--no-display-prompt", *(more or ["-no-cnv"]))
    return text.removesuffix(b"\n\n")


def logits(file: Path, prompt: str) -> np.ndarray:
    """Those of the token after the prompt."""
    run("llama-debug", "-m", file, "-p", prompt, "--save-logits", "--logits-output-dir", file.parent, *EXACT)
    return np.fromfile(file.with_name(f"llamacpp-{file.stem}.bin"), np.float32)


def keys(file: Path) -> dict:
    return {name: field.contents() for name, field in gguf.GGUFReader(file).fields.items()}


def tensors(file: Path) -> dict[str, gguf.ReaderTensor]:
    return {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}
