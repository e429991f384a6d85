"""Layers, losses and initial values against PyTorch. The cases are in tests/nn/module_cases.cpp."""

import re
import warnings
from functools import partial

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from recording import Recording
from twin import SelfAttention

assert_same = partial(assert_close, rtol=1e-9, atol=1e-9)


class CrossAttention(nn.MultiheadAttention):
    def forward(self, x):
        padding = torch.zeros(3, 3).fill_diagonal_(-torch.inf).double()
        mask = torch.arange(108).view(9, 4, 3).double() % 5
        return super().forward(x, x[:, :3, : self.kdim], x[:, :3], padding, attn_mask=mask)[0]


class CausalEncoder(nn.TransformerEncoder):
    def __init__(self):
        layer = nn.TransformerEncoderLayer(9, 3, 5, 0, batch_first=True, activation=nn.SiLU())
        super().__init__(layer, 2, enable_nested_tensor=False)

    def forward(self, x):
        return super().forward(x, torch.ones(4, 4, dtype=torch.bool).triu(1))


class Translation(nn.Transformer):
    def __init__(self, **options):
        with warnings.catch_warnings(action="ignore"):  # They are about its fast path.
            super().__init__(9, 3, 2, 2, 5, 0, **options)

    def forward(self, x):
        padding = torch.where(torch.arange(12).view(4, 3) % 4 == 1, -torch.inf, 0).double()
        return super().forward(
            x,
            x[1:].sin(),
            tgt_mask=self.generate_square_subsequent_mask(2).double(),
            memory_mask=torch.arange(6).view(2, 3).double() % 4,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )


class Choice(nn.ModuleDict):
    def forward(self, x):
        return self["m"](self["a"](self["z"](x)))


def weight_of(layer: nn.Module) -> nn.Module:
    return nn.ParameterDict({"weight": layer.weight})


PRE_NORM = {"activation": "gelu", "layer_norm_eps": 0.01, "norm_first": True, "bias": False}

LAYERS = {
    "linear": nn.Linear(9, 2),
    "linear_no_bias": nn.Linear(4, 3, bias=False),
    "conv1d": nn.Conv1d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2),
    "conv1d_circular": nn.Conv1d(4, 2, 3, padding=1, padding_mode="circular"),
    "conv2d": nn.Conv2d(4, 5, (3, 2), stride=(2, 1), padding=(0, 1), bias=False),
    "conv2d_same": nn.Conv2d(4, 2, (4, 3), padding="same", dilation=(1, 2)),
    "conv2d_reflect": nn.Conv2d(4, 2, 3, padding=(2, 1), padding_mode="reflect"),
    "batch_norm_rows": nn.BatchNorm1d(4),
    "batch_norm_series": nn.BatchNorm1d(4, affine=False),
    "batch_norm_images": nn.BatchNorm2d(4, eps=0.01, momentum=0.3),
    "batch_norm_untracked": nn.BatchNorm2d(4, track_running_stats=False),
    "layer_norm": nn.LayerNorm((7, 6)),
    "layer_norm_no_bias": nn.LayerNorm(4, eps=0.01, bias=False),
    "rms_norm": nn.RMSNorm((7, 6)),
    "rms_norm_plain": nn.RMSNorm(4, eps=0.01, elementwise_affine=False),
    "group_norm": nn.GroupNorm(2, 4, eps=0.01),
    "conv_transpose1d": nn.ConvTranspose1d(4, 6, 3, dilation=2, groups=2, bias=False),
    "conv_transpose2d": nn.ConvTranspose2d(4, 3, (3, 2), stride=2, padding=(1, 0), output_padding=1),
    "upsample": nn.Upsample(scale_factor=2),
    "upsample_to_size": nn.Upsample((9, 4), mode="bilinear"),
    "attention": SelfAttention(9, 3),
    "attention_unbatched": SelfAttention(4, 2, bias=False),
    "attention_causal": SelfAttention(9, 1, batch_first=True, is_causal=True),
    "attention_across": CrossAttention(9, 3, batch_first=True),
    "attention_across_narrow": CrossAttention(9, 3, kdim=5, batch_first=True),
    "conv3d": nn.Conv3d(4, 6, (3, 2, 1), stride=(2, 1, 3), padding=1, groups=2),
    "conv3d_same": nn.Conv3d(4, 2, (4, 3, 2), padding="same", bias=False),
    "conv3d_circular": nn.Conv3d(4, 2, 3, padding=(1, 0, 2), padding_mode="circular"),
    "pools3d": nn.Sequential(
        nn.MaxPool3d(2, 1), nn.AvgPool3d((1, 2, 2)), nn.AdaptiveMaxPool3d((3, 2, 2)), nn.AdaptiveAvgPool3d(2)
    ),
    "batch_norm_volumes": nn.Sequential(nn.BatchNorm3d(4), nn.ReLU()),
    "instance_norm": nn.InstanceNorm2d(4),
    "instance_norm_tracked": nn.InstanceNorm3d(4, 0.01, 0.3, affine=True, track_running_stats=True),
    "pixel_shuffle": nn.Sequential(nn.PixelShuffle(2), nn.ZeroPad2d((0, 0, 1, 0)), nn.PixelUnshuffle(3)),
    "unflatten": nn.Unflatten(-1, [2, -1]),
    "pad1d": nn.Sequential(
        nn.ZeroPad1d((1, -2)),
        nn.ReflectionPad1d(2),
        nn.ConstantPad1d((0, 1), 3.5),
        nn.CircularPad1d((2, 1)),
        nn.ReplicationPad1d((1, 3)),
    ),
    "pad2d": nn.Sequential(
        nn.ReflectionPad2d((1, 2, 3, 0)),
        nn.ReplicationPad2d(1),
        nn.ConstantPad2d(1, -0.5),
        nn.CircularPad2d((0, 2, 3, 1)),
    ),
    "pad3d": nn.Sequential(
        nn.ReplicationPad3d((1, 0, 0, 1, 2, 0)),
        nn.ZeroPad3d((0, 1, 0, 0, 1, 0)),
        nn.CircularPad3d(1),
        nn.ConstantPad3d(1, 1.5),
        nn.ReflectionPad3d((0, 0, 1, 0, 0, 2)),
    ),
    "transformer_layer": nn.TransformerEncoderLayer(9, 3, 5, 0),
    "transformer_layer_unbatched": nn.TransformerEncoderLayer(9, 3, 5, 0, **PRE_NORM),
    "transformer_encoder": CausalEncoder(),
    "transformer": Translation(),
    "transformer_pre": Translation(**PRE_NORM),
    "dictionary": Choice([("z", nn.Linear(4, 3)), ("a", nn.Tanh()), ("m", nn.Linear(3, 2))]),
    "embedding": nn.Embedding(6, 3, padding_idx=-2),
    "max_pool1d": nn.MaxPool1d(2),
    "max_pool2d": nn.MaxPool2d(3, stride=2, padding=1, ceil_mode=True),
    "avg_pool1d": nn.AvgPool1d(3, padding=1, count_include_pad=False),
    "avg_pool2d": nn.AvgPool2d((2, 3)),
    "adaptive_max_pool1d": nn.AdaptiveMaxPool1d(4),
    "adaptive_max_pool2d": nn.AdaptiveMaxPool2d((3, 2)),
    "adaptive_avg_pool1d": nn.AdaptiveAvgPool1d(4),
    "adaptive_avg_pool2d": nn.AdaptiveAvgPool2d(1),
    "prelu": nn.PReLU(4),
    "more_activations": nn.Sequential(nn.PReLU(), nn.ELU(0.5), nn.GLU(), nn.Softmax(1), nn.LogSoftmax(-1)),
    "activations": nn.Sequential(
        nn.GELU(),
        nn.Identity(),
        nn.LeakyReLU(0.2),
        nn.SiLU(),
        nn.GELU("tanh"),
        nn.Tanh(),
        nn.ReLU(),
        nn.Sigmoid(),
    ),
    "nested": nn.Sequential(nn.Sequential(nn.Conv2d(4, 2, 3), nn.Flatten()), nn.Linear(40, 3)),
}

DEFAULTS = {
    "linear": partial(nn.Linear, 7, 4000),
    "conv1d": partial(nn.Conv1d, 3, 4000, 5),
    "conv2d": partial(nn.Conv2d, 8, 4000, (3, 2), groups=4),
    "conv_transpose2d": partial(nn.ConvTranspose2d, 2, 4000, 2),
    "attention": partial(nn.MultiheadAttention, 100, 4),
    "conv3d": partial(nn.Conv3d, 2, 4000, 2),
    "instance_norm": partial(nn.InstanceNorm2d, 3, affine=True, track_running_stats=True),
    "transformer_layer": lambda: weight_of(nn.TransformerEncoderLayer(20, 4).linear1),
    "transformer": lambda: weight_of(nn.Transformer(20, 4, 1, 2, batch_first=True).decoder.layers[1].linear2),
    "prelu": partial(nn.PReLU, 3),
    "embedding": partial(nn.Embedding, 400, 50),
    "batch_norm": partial(nn.BatchNorm2d, 3),
    "layer_norm": partial(nn.LayerNorm, 3),
}

INITIALISERS = {
    "uniform": partial(nn.init.uniform_, a=-1, b=3),
    "normal": partial(nn.init.normal_, mean=1, std=2),
    "xavier_uniform": partial(nn.init.xavier_uniform_, gain=nn.init.calculate_gain("tanh")),
    "xavier_normal": nn.init.xavier_normal_,
    "kaiming_uniform": partial(nn.init.kaiming_uniform_, a=0.5),
    "kaiming_normal": partial(nn.init.kaiming_normal_, mode="fan_out", nonlinearity="relu"),
}


@pytest.fixture
def ours(test_program) -> Recording:
    torch.manual_seed(0)
    return Recording(test_program("module_cases"))


def assert_same_distribution(actual: torch.Tensor, expected: torch.Tensor, *, bounded: bool):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    actual, expected = actual.double(), expected.double()
    spread = expected.std(correction=0).item()
    levels = torch.linspace(0.05, 0.95, 7, dtype=torch.float64)
    assert_close(actual.quantile(levels), expected.quantile(levels), rtol=0, atol=0.15 * spread)
    assert_close(actual.std(correction=0).item(), spread, rtol=0.03, atol=0)
    if bounded:
        assert_close(actual.aminmax(), expected.aminmax(), rtol=0, atol=0.01 * spread)


def test_every_case_has_a_twin(ours):
    assert ours.entries("layer") == set(LAYERS)
    assert ours.entries("default") == set(DEFAULTS)
    assert ours.entries("init") == set(INITIALISERS)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", LAYERS)
def test_layer_matches_its_twin(ours, case):
    twin = LAYERS[case].double().train()
    folder = f"layer/{case}"
    twin.load_state_dict(ours.folder(f"{folder}/before"), strict=True)
    output = twin(ours[f"{folder}/input"])
    assert_same(ours[f"{folder}/train"], output)

    if output.requires_grad:
        output.square().sum().backward()
    assert_same(ours.folder(f"{folder}/grad"), {name: value.grad for name, value in twin.named_parameters()})
    assert_same(ours[f"{folder}/eval"], twin.eval()(ours[f"{folder}/input"]))
    assert_same(ours.folder(f"{folder}/after"), dict(twin.state_dict()))


# PyTorch's average pooling and attention omit settings, and its norms' text varies with the release.
@pytest.mark.parametrize(
    "case", [case for case in LAYERS if not re.search("norm|^avg_pool1d|^att|^tra", case)]
)
def test_layer_prints_as_its_twin(ours, case):
    assert ours.metadata[case] == repr(LAYERS[case])


def test_losses_match_their_twins(ours):
    given = ours.folder("loss_input")
    logits, target, labels, weight = (given[name] for name in ("input", "target", "labels", "weight"))
    expected = {
        "cross_entropy": nn.CrossEntropyLoss()(logits, labels),
        "cross_entropy_options": nn.CrossEntropyLoss(weight, ignore_index=1, label_smoothing=0.1)(
            logits, labels
        ),
        "bce": nn.BCEWithLogitsLoss(pos_weight=weight)(logits, target),
        "bce_weighted": nn.BCEWithLogitsLoss(weight, reduction="sum")(logits, target),
        "nll": nn.NLLLoss(weight, ignore_index=1)(logits, labels),
        "kl": nn.KLDivLoss(reduction="batchmean")(logits, target),
        "bce_of_probabilities": nn.BCELoss(reduction="sum")(logits.sigmoid(), target),
        "smooth_l1": nn.SmoothL1Loss(reduction="sum", beta=0.5)(logits, target),
        "mse": nn.MSELoss(reduction="none")(logits, target),
        "l1": nn.L1Loss()(logits, target),
        "huber": nn.HuberLoss(reduction="sum", delta=0.5)(logits, target),
    }
    assert_same(ours.folder("loss"), expected)


@pytest.mark.parametrize("case", DEFAULTS)
def test_default_initialisation_is_pytorchs(ours, case):
    actual = ours.folder(f"default/{case}")
    expected = DEFAULTS[case]().state_dict()
    assert set(actual) == set(expected)
    for name, value in expected.items():
        assert_same_distribution(actual[name], value, bounded=case != "embedding")


@pytest.mark.parametrize("case", INITIALISERS)
def test_initialiser_matches_its_twin(ours, case):
    expected = INITIALISERS[case](torch.empty(100, 20, 3, 3))
    assert_same_distribution(ours[f"init/{case}"], expected, bounded=case.endswith("uniform"))
