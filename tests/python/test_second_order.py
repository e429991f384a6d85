"""WGAN-GP and MAML against PyTorch, for 20 steps. Ramet's side is tests/nn/second_order_training.cpp."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from recording import Recording

assert_same = partial(assert_close, rtol=0, atol=1e-8)


@pytest.fixture
def recording(test_program) -> Recording:
    return Recording(test_program("second_order_training"))


def loaded(state: dict[str, torch.Tensor], *layers: nn.Module) -> nn.Sequential:
    model = nn.Sequential(*layers).double()
    model.load_state_dict(state)
    return model


def test_wgan_with_a_gradient_penalty_follows_pytorch(recording):
    generator = loaded(
        recording.folder("wgan/generator/start"),
        *(nn.ConvTranspose2d(3, 6, 4, bias=False), nn.BatchNorm2d(6), nn.ReLU()),
        *(nn.ConvTranspose2d(6, 2, 4, 2, 1), nn.Tanh()),
    )
    critic = loaded(
        recording.folder("wgan/critic/start"),
        *(nn.Conv2d(2, 4, 4, 2, 1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(4, 6, 3, padding=1), nn.GroupNorm(1, 6), nn.LeakyReLU(0.2), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(24, 8), nn.GELU(), nn.Linear(8, 1, bias=False)),
    )
    generator_optimizer = torch.optim.Adam(generator.parameters(), 1e-2, (0.5, 0.9))
    critic_optimizer = torch.optim.Adam(critic.parameters(), 1e-2, (0.5, 0.9))

    losses = []
    data = (recording[f"wgan/{name}"] for name in ("images", "noise", "shares"))
    for real, noise, share in zip(*data, strict=True):
        fake = generator(noise)
        mixed = (share * real + (1 - share) * fake.detach()).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        critic_loss = critic(fake.detach()).mean() - critic(real).mean() + 10 * penalty
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()

        generator_loss = -critic(fake).mean()
        generator_optimizer.zero_grad()
        generator_loss.backward()
        generator_optimizer.step()
        losses.append(torch.stack([penalty, critic_loss, generator_loss]).detach())

    assert len(losses) == 20
    assert_same(recording["wgan/losses"], torch.stack(losses))
    assert_same(recording.folder("wgan/generator/end"), generator.state_dict())
    assert_same(recording.folder("wgan/critic/end"), critic.state_dict())


def test_maml_follows_pytorch(recording):
    model = loaded(
        recording.folder("maml/start"),
        *(nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(36, 10), nn.ReLU(), nn.Linear(10, 3)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)

    def adapted_loss(images, labels):
        fast = dict(model.named_parameters())
        for _ in range(2):
            loss = cross_entropy(functional_call(model, fast, images[0]), labels[0])
            gradients = torch.autograd.grad(loss, list(fast.values()), create_graph=True)
            fast = {name: fast[name] - 0.3 * gradient for name, gradient in zip(fast, gradients, strict=True)}
        return cross_entropy(functional_call(model, fast, images[1]), labels[1])

    losses = []
    for images, labels in zip(recording["maml/images"], recording["maml/labels"], strict=True):
        loss = torch.stack([adapted_loss(*task) for task in zip(images, labels, strict=True)]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())

    assert len(losses) == 20
    assert_same(recording["maml/losses"], torch.stack(losses))
    assert_same(recording.folder("maml/end"), model.state_dict())
