"""Times JAX's compiled training step in fp32 on a workload file, whenever `compare.py` gives it a turn.

Forward, backward and AdamW are one compiled function, which reuses the memory of its arguments.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from serving import peak_resident_mb, serve, timed_turn

Tree = Any
# The weights, and the function from them and a batch to the logits.
Model = tuple[Tree, Callable[[Tree, Any], Any]]
RANDOM = np.random.default_rng(0)


def matrix(rows: int, columns: int) -> Any:
    return jnp.asarray(0.02 * RANDOM.standard_normal((rows, columns), np.float32))


def affine(inputs: int, outputs: int) -> Tree:
    return {"weight": matrix(inputs, outputs), "bias": jnp.zeros(outputs)}


def project(layer: Tree, x: Any) -> Any:
    return x @ layer["weight"] + layer["bias"]


def perceptron(model: dict[str, Any], data: dict[str, Any]) -> Model:
    """Linear layers with a ReLU between them."""
    widths = [int(np.prod(data["shape"]))]
    widths += [layer["out_features"] for layer in model["layers"] if layer["type"] == "linear"]

    def forward(layers: Tree, images: Any) -> Any:
        x = project(layers[0], images.reshape(len(images), -1))
        for layer in layers[1:]:
            x = project(layer, jax.nn.relu(x))
        return x

    return list(map(affine, widths, widths[1:])), forward


def gpt2(model: dict[str, Any], _: dict[str, Any]) -> Model:
    width, heads = model["n_embd"], model["n_head"]

    def norm() -> Tree:
        return {"weight": jnp.ones(width), "bias": jnp.zeros(width)}

    def block() -> Tree:
        attention = {"qkv": affine(width, 3 * width), "out": affine(width, width)}
        mlp = {"up": affine(width, 4 * width), "down": affine(4 * width, width)}
        return {"ln_1": norm(), "ln_2": norm(), **attention, **mlp}

    def normalize(layer: Tree, x: Any) -> Any:
        return jax.nn.standardize(x) * layer["weight"] + layer["bias"]

    def forward(weights: Tree, ids: Any) -> Any:
        x = weights["wte"][ids] + weights["wpe"][: ids.shape[1]]
        for each in weights["blocks"]:
            qkv = project(each["qkv"], normalize(each["ln_1"], x)).reshape(*ids.shape, 3, heads, -1)
            mixed = jax.nn.dot_product_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], is_causal=True)
            x = x + project(each["out"], mixed.reshape(x.shape))
            x = x + project(each["down"], jax.nn.gelu(project(each["up"], normalize(each["ln_2"], x))))
        return normalize(weights["ln_f"], x) @ weights["wte"].T

    tables = {"wte": matrix(model["vocab_size"], width), "wpe": matrix(model["n_positions"], width)}
    return {**tables, "blocks": [block() for _ in range(model["n_layer"])], "ln_f": norm()}, forward


def random_batch(data: dict[str, Any], size: int) -> tuple[Any, Any]:
    if "context" in data:
        ids, targets = RANDOM.integers(data["vocab_size"], size=(2, size, data["context"]))
        return jnp.asarray(ids), jnp.asarray(targets)
    images = RANDOM.standard_normal((size, *data["shape"]), np.float32)
    return jnp.asarray(images), jnp.asarray(RANDOM.integers(data["classes"], size=size))


class Peer:
    def __init__(self, workload: dict[str, Any]) -> None:
        build = {"sequential": perceptron, "gpt2": gpt2}[workload["model"]["type"]]
        weights, forward = build(workload["model"], workload["data"])
        optimizer = optax.adamw(workload["optimizer"]["lr"])

        def loss(trained: Tree, inputs: Any, labels: Any) -> Any:
            return optax.softmax_cross_entropy_with_integer_labels(forward(trained, inputs), labels).mean()

        def update(carried: Tree, batch: tuple[Any, Any]) -> Tree:
            trained, moments = carried
            changes, moments = optimizer.update(jax.grad(loss)(trained, *batch), moments, trained)
            return optax.apply_updates(trained, changes), moments

        self.update = jax.jit(update, donate_argnums=0)
        self.carried = weights, optimizer.init(weights)
        self.batch = random_batch(workload["data"], workload["train"]["batch_size"])

    def step(self) -> float:
        start = time.perf_counter()
        self.carried = jax.block_until_ready(self.update(self.carried, self.batch))
        return time.perf_counter() - start

    def prepare(self) -> dict[str, Any]:
        self.step()
        return {}

    def turn(self, seconds: float) -> dict[str, Any]:
        return {
            **timed_turn(self.step, seconds),
            "peak_memory_mb": peak_resident_mb(),
            "version": jax.__version__,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a file of bench/workloads")
    parser.add_argument("--device", choices=["cpu"], default="cpu")
    parser.add_argument("--threads", type=int, help="by default, one for each core")
    args = parser.parse_args()
    # XLA starts a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    peer = Peer(json.loads(args.workload.read_text(encoding="utf-8")))
    serve(peer.prepare, peer.turn)


if __name__ == "__main__":
    main()
