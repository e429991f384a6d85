"""A config for tests/fixtures/release-0.1/program.cpp, and what PyTorch makes of it."""

import torch
from torch.nn import functional

TEXT = "the thin moth hit the mint then the moth met them"
HELD_OUT = "then the mint hit the thin moth"
CONTEXT, BATCH_SIZE, STEPS, LR, EPSILON = 6, 4, 24, 0.5, 2
CONFIG = {
    "model": {"type": "recall", "width": 8, "layers": [{"type": "slope", "start": 0.7}]},
    "data": {"type": "letters", "text": TEXT, "held_out": HELD_OUT, "context": CONTEXT},
    "loss": {"type": "poly", "epsilon": EPSILON},
    "optimizer": {"type": "nesterov", "lr": LR},
    "schedule": {"type": "stairs"},
    "train": {
        "batch_size": BATCH_SIZE,
        "steps": STEPS,
        "log_every": 1,
        "precision": "fp64",
        "devices": "cpu",
    },
    "output": "run",
}


def windows(text: str) -> torch.Tensor:
    return torch.tensor(list(text.encode())).unfold(0, CONTEXT + 1, CONTEXT)


class Twin:
    def __init__(self, weights: dict):
        self.weights = {name: torch.tensor(values, requires_grad=True) for name, values in weights.items()}

    def logits(self, ids: torch.Tensor) -> torch.Tensor:
        w = self.weights
        x = w["table.weight"][ids]
        heads = x.unflatten(2, (2, -1)).transpose(1, 2)
        x = x + functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True).transpose(
            1, 2
        ).flatten(2)
        return functional.linear(torch.tanh(x * w["body.0.gain"]), w["head.weight"], w["head.bias"])

    def score(self, batch: torch.Tensor) -> tuple[torch.Tensor, dict]:
        counts = batch[:, 1:] != ord(" ")
        logits, targets = self.logits(batch[:, :-1])[counts], batch[:, 1:][counts]
        right = logits.softmax(1)[range(len(targets)), targets]
        loss = (EPSILON * (1 - right) - right.log()).mean()
        return loss, {"loss": loss.item(), "accuracy": (logits.argmax(1) == targets).double().mean().item()}

    def train(self) -> list[dict]:
        """Returns the metrics of each step."""
        groups = [
            {"params": [values], "weight_decay": 0 if name.endswith(".bias") else 0.01}
            for name, values in self.weights.items()
        ]
        optimizer = torch.optim.SGD(groups, momentum=0.9, nesterov=True)
        batches, lines = windows(TEXT).split(BATCH_SIZE), []
        for step in range(STEPS):
            lr = LR * (1 - step / (2 * STEPS)) * 0.5 ** (step // 16)
            for group in optimizer.param_groups:
                group["lr"] = lr
            loss, scores = self.score(batches[step % len(batches)])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            lines.append(scores | {"step": step + 1, "lr": lr})
        return lines

    def evaluate(self) -> dict:
        return self.score(windows(HELD_OUT))[1]

    def generate(self, prompt: bytes, count: int) -> list[int]:
        ids = list(prompt)
        for _ in range(count):
            ids.append(int(self.logits(torch.tensor([ids[-CONTEXT:]]))[0, -1].argmax()))
        return ids[len(prompt) :]
