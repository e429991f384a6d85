"""The model and the training loop that a config describes, written with PyTorch."""

from fnmatch import fnmatchcase

import torch
from torch import nn
from torch.optim import lr_scheduler

MODULES = {name.lower(): getattr(nn, name) for name in dir(nn)}
OPTIMIZERS = {name.lower(): getattr(torch.optim, name) for name in dir(torch.optim) if name[0].isupper()}
LOSSES = {
    "cross_entropy": nn.CrossEntropyLoss,
    "bce_with_logits": nn.BCEWithLogitsLoss,
    "mse": nn.MSELoss,
    "l1": nn.L1Loss,
    "smooth_l1": nn.SmoothL1Loss,
    "huber": nn.HuberLoss,
}


class Residual(nn.Module):
    def __init__(self, layers, shortcut):
        super().__init__()
        self.layers = layers
        self.shortcut = shortcut

    def forward(self, x):
        return self.layers(x) + self.shortcut(x)


class SelfAttention(nn.MultiheadAttention):
    def __init__(self, *arguments, is_causal=False, **options):
        super().__init__(*arguments, **options)
        self.is_causal = is_causal

    def forward(self, x):
        length = x.shape[1 if self.batch_first else 0]
        future = torch.ones(length, length, dtype=torch.bool).triu(1) if self.is_causal else None
        return super().forward(x, x, x, attn_mask=future)[0]


def recurrent(base: type[nn.RNNBase], *arguments, output="sequence", **options) -> nn.Module:
    class Layer(base):
        def forward(self, x):
            y = super().forward(x)[0]
            ends = torch.cat([y[:, -1, : self.hidden_size], y[:, 0, self.hidden_size :]], 1)
            return y if output == "sequence" else ends

    return Layer(*arguments, batch_first=True, **options)


def split_type(section: dict, *skipped: str) -> tuple[str, dict]:
    return section["type"], {key: value for key, value in section.items() if key not in ("type", *skipped)}


def make_layer(description: dict, x: torch.Tensor) -> nn.Module:
    kind, options = split_type(description)
    match kind:
        case "sequential" | "checkpointed":
            return make_model(options["layers"], x)
        case "residual":
            return Residual(make_model(options["layers"], x), make_model(options.get("shortcut", []), x))
        case "linear":
            options["in_features"] = x.shape[-1]
        case "conv1d" | "conv2d" | "conv3d" | "conv_transpose1d" | "conv_transpose2d":
            options["in_channels"] = x.shape[1]
        case "batch_norm" | "instance_norm":
            kind += f"{max(x.dim() - 2, 1)}d"
            options["num_features"] = x.shape[1]
        case "multihead_attention":
            return SelfAttention(x.shape[-1], batch_first=True, **options)
        case "lstm" | "gru":
            return recurrent(MODULES[kind], x.shape[-1], **options)
        case "group_norm":
            options["num_channels"] = x.shape[1]
        case "upsample" if isinstance(options.get("scale_factor"), list):
            options["scale_factor"] = tuple(options["scale_factor"])
        case "layer_norm" | "rms_norm":
            options.setdefault("normalized_shape", x.shape[-1])
    return MODULES[kind.replace("_", "")](**options)


@torch.no_grad()
def make_model(layers: list[dict], x: torch.Tensor) -> nn.Sequential:
    model = nn.Sequential()
    for description in layers:
        model.append(make_layer(description, x))
        x = model[-1].eval()(x)
    return model.train()


def make_loss(section: dict, dtype: torch.dtype) -> nn.Module:
    kind, options = split_type(section)
    for key in {"weight", "pos_weight"} & options.keys():
        options[key] = torch.tensor(options[key], dtype=dtype)
    return LOSSES[kind](**options)


def make_optimizer(section: dict, model: nn.Module) -> torch.optim.Optimizer:
    kind, options = split_type(section, "groups")
    free = dict(model.named_parameters())
    groups = []
    for group in section.get("groups", []):
        taken = [free.pop(name) for name in list(free) if fnmatchcase(name, group["match"])]
        groups.append({"params": taken} | {key: value for key, value in group.items() if key != "match"})
    return OPTIMIZERS[kind]([{"params": list(free.values())}, *groups], **options)


def make_scheduler(section: dict, optimizer: torch.optim.Optimizer, steps: int):
    warmup, floor = section.get("warmup_steps", 0), section.get("min_lr", 0)
    match section["type"]:
        case "constant":
            decay = lr_scheduler.ConstantLR(optimizer, factor=1)
        case "step":
            decay = lr_scheduler.StepLR(optimizer, section["step_size"], section["gamma"])
        case "linear":
            decay = lr_scheduler.LinearLR(optimizer, 1, floor / optimizer.defaults["lr"], steps - warmup)
        case _:
            decay = lr_scheduler.CosineAnnealingLR(optimizer, steps - warmup, floor)
    if not warmup:
        return decay
    climb = lr_scheduler.LinearLR(optimizer, 1 / warmup, 1, warmup - 1)
    return lr_scheduler.SequentialLR(optimizer, [climb, decay], [warmup])


def train(model: nn.Module, config: dict, loss_of, inputs: torch.Tensor, targets: torch.Tensor) -> list[dict]:
    """Takes the batches in order, whole, and returns each step's loss and learning rate."""
    settings = config["train"]
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(not any(fnmatchcase(name, pattern) for pattern in config.get("freeze", [])))
    for name, module in model.named_modules():
        if f"{name}.running_*" in config.get("freeze", []):
            module.eval()
    optimizer = make_optimizer(config["optimizer"], model)
    scheduler = make_scheduler(config.get("schedule", {"type": "constant"}), optimizer, settings["steps"])
    batches = list(
        zip(inputs.split(settings["batch_size"]), targets.split(settings["batch_size"]), strict=True)
    )
    history = []
    for step in range(settings["steps"]):
        x, y = batches[step % len(batches)]
        loss = loss_of(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        if "clip_grad_norm" in settings:
            nn.utils.clip_grad_norm_(model.parameters(), settings["clip_grad_norm"])
        history.append({"loss": loss.item(), "lr": optimizer.param_groups[0]["lr"]})
        optimizer.step()
        scheduler.step()
    return history
