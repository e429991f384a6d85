"""The model of a workload file in plain PyTorch, written for speed. It needs no other package."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class LSTM(nn.LSTM):
    def __init__(self, shape: torch.Size, output: str = "sequence", **options: Any) -> None:
        super().__init__(shape[-1], batch_first=True, **options)
        self.gives_last = output == "last"

    def forward(self, x: Tensor) -> Tensor:
        sequence, (hidden, _) = super().forward(x)
        if not self.gives_last:
            return sequence
        return torch.cat([hidden[-2], hidden[-1]], 1) if self.bidirectional else hidden[-1]


# Each takes the shape of its input batch, then the options of the workload file.
LAYERS: dict[str, Callable[..., nn.Module]] = {
    "linear": lambda shape, **options: nn.Linear(shape[-1], **options),
    "conv2d": lambda shape, **options: nn.Conv2d(shape[1], **options),
    "batch_norm": lambda shape: nn.BatchNorm2d(shape[1]),
    "max_pool2d": lambda _, **options: nn.MaxPool2d(**options),
    "lstm": LSTM,
    "relu": lambda _: nn.ReLU(inplace=True),
    "flatten": lambda _: nn.Flatten(),
}
BLOCKS_PER_STAGE = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def options_of(section: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key != "type"}


def sequential(example: Tensor, layers: list[dict[str, Any]]) -> nn.Module:
    model = nn.Sequential()
    for layer in layers:
        model.append(LAYERS[layer["type"]](example.shape, **options_of(layer)))
        example = model[-1](example)
    return model


def normalized_convolutions(channels: int, *shapes: tuple[int, int, int]) -> nn.Sequential:
    """Each shape is the output channels, the kernel size and the stride. ReLUs stand in between."""
    chain = nn.Sequential()
    for width, size, stride in shapes:
        chain.append(nn.Conv2d(channels, width, size, stride, size // 2, bias=False))
        chain.append(nn.BatchNorm2d(width)).append(nn.ReLU(inplace=True))
        channels = width
    del chain[-1]
    return chain


class ResNetBlock(nn.Module):
    def __init__(self, channels: int, width: int, stride: int, *, bottleneck: bool) -> None:
        super().__init__()
        self.channels = 4 * width if bottleneck else width
        basic = [(width, 3, stride), (width, 3, 1)]
        narrowed = [(width, 1, 1), (width, 3, stride), (self.channels, 1, 1)]
        self.branch = normalized_convolutions(channels, *(narrowed if bottleneck else basic))
        reshapes = stride > 1 or channels != self.channels
        self.shortcut = (
            normalized_convolutions(channels, (self.channels, 1, stride)) if reshapes else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.branch(x).add_(self.shortcut(x)))


def resnet(example: Tensor, depth: int, stem: str, num_classes: int) -> nn.Module:
    channels = 64
    first = (channels, 3, 1) if stem == "cifar" else (channels, 7, 2)
    model = normalized_convolutions(example.shape[1], first).append(nn.ReLU(inplace=True))
    if stem == "imagenet":
        model.append(nn.MaxPool2d(3, 2, 1))
    for stage, count in enumerate(BLOCKS_PER_STAGE[depth]):
        for index in range(count):
            block = ResNetBlock(
                channels, 64 << stage, 2 if stage and not index else 1, bottleneck=depth == 50
            )
            model.append(block)
            channels = block.channels
    return model.append(nn.AdaptiveAvgPool2d(1)).append(nn.Flatten()).append(nn.Linear(channels, num_classes))


class GPT2Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.before(x).unflatten(2, (3 * self.heads, -1)).transpose(1, 2).chunk(3, 1)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.after(attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(x))


class GPT2(nn.Module):
    """It gives one row of logits for each token of the batch."""

    def __init__(
        self, _: Tensor, n_layer: int, n_head: int, n_embd: int, n_positions: int, vocab_size: int
    ) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(vocab_size, n_embd))
        self.positions = nn.Parameter(torch.empty(n_positions, n_embd))
        self.body = nn.Sequential(*(GPT2Block(n_embd, n_head) for _ in range(n_layer)), nn.LayerNorm(n_embd))
        for matrix in self.parameters():
            if matrix.dim() == 2:
                nn.init.normal_(matrix, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x = functional.embedding(ids, self.tokens) + self.positions[: ids.shape[1]]
        return functional.linear(self.body(x).flatten(0, 1), self.tokens)


MODELS: dict[str, Callable[..., nn.Module]] = {"sequential": sequential, "resnet": resnet, "gpt2": GPT2}


@torch.no_grad()
def build_model(section: dict[str, Any], example: Tensor) -> nn.Module:
    model = MODELS[section["type"]](example, **options_of(section))
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return model


def random_batch(workload: dict[str, Any]) -> tuple[Tensor, Tensor]:
    data, size = workload["data"], workload["train"]["batch_size"]
    if "context" in data:
        ids, labels = torch.randint(data["vocab_size"], (2, size, data["context"]))
        return ids, labels.flatten()
    inputs = torch.randn(size, *data["shape"])
    if inputs.dim() == 4:
        inputs = inputs.to(memory_format=torch.channels_last)
    return inputs, torch.randint(data["classes"], (size,))
