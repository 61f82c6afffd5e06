"""Prints the reference numbers of diffusion.rs: Improved DDPM's two loss terms, from their definitions."""

import math

import torch
from torch.distributions import Normal, kl_divergence


def wave(count, frequency, height):
    return height * (frequency * torch.arange(count, dtype=torch.float64)).sin()


def terms(betas, t, image, noise, offsets):
    kept = (1 - betas).cumprod(0)
    before = torch.cat([kept.new_ones(1), kept[:-1]])
    posterior_variance = betas * (1 - before) / (1 - kept)
    noisy = kept[t].sqrt() * image + (1 - kept[t]).sqrt() * noise
    predicted, output = (0.2 * torch.cat([noisy, noisy], -1) + offsets).chunk(2, -1)
    share = (output + 1) / 2
    variance = betas[t] ** share * posterior_variance[max(t, 1)] ** (1 - share)
    mean = (noisy - betas[t] / (1 - kept[t]).sqrt() * predicted) / (1 - betas[t]).sqrt()
    if t > 0:
        true_mean = (before[t].sqrt() * betas[t] * image + (1 - betas[t]).sqrt() * (1 - before[t]) * noisy) / (
            1 - kept[t]
        )
        nats = kl_divergence(Normal(true_mean, posterior_variance[t].sqrt()), Normal(mean, variance.sqrt()))
    else:

        def below(edge):
            z = (edge - mean) / variance.sqrt()
            return torch.nn.functional.gelu(z, approximate="tanh") / z

        upper = torch.where(image > 0.999, 1, below(image + 1 / 255))
        nats = -(upper - torch.where(image < -0.999, 0, below(image - 1 / 255))).log()
    return (predicted - noise).square().mean().item(), nats.mean().item() / math.log(2)


signal = ((torch.arange(1001, dtype=torch.float64) / 1000 + 0.008) / 1.008 * math.pi / 2).cos().square()
inputs = (
    wave(48, 0.9, 1.2).clamp(-1, 1).view(4, 4, 3),
    wave(48, 1.7, 1).view(4, 4, 3),
    wave(96, 0.37, 0.8).view(4, 4, 6),
)
for betas in torch.linspace(1e-4, 0.02, 1000, dtype=torch.float64), (1 - signal[1:] / signal[:-1]).clamp(max=0.999):
    rows = [terms(betas, *row) for row in zip([0, 1, 400, 999], *inputs, strict=True)]
    print([[round(value, 7) for value in column] for column in zip(*rows, strict=True)])
