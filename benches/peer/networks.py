"""PyTorch twins of tfcl's networks, at any image size. `compare.py` checks that the parameter counts agree."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

LATENTS = 200


def doublings(size: int) -> int:
    """How many levels an image of this size adds to a network for 32 pixels."""
    return max(0, math.ceil(math.log2(size / 32)))


def with_outer_levels(widths: list[int], size: int) -> list[int]:
    return [max(widths[0] >> level, 16) for level in range(doublings(size), 0, -1)] + widths


def conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel_size=3, stride=stride, padding=1)


def group_norm(channels: int, most: int) -> nn.Module:
    return nn.GroupNorm(max(groups for groups in range(1, most + 1) if channels % groups == 0), channels)


def encoder(size: int, channels: int, outputs: int) -> nn.Module:
    widths = [channels, *with_outer_levels([64, 128, 256, 512], size)]
    network = nn.Sequential()
    for before, after in pairwise(widths):
        network.extend([conv(before, after, stride=2), nn.LeakyReLU(0.2)])
    features = widths[-1] * math.ceil(size / 2 ** (len(widths) - 1)) ** 2
    return network.extend([nn.Flatten(), nn.Linear(features, 1024), nn.LeakyReLU(0.2), nn.Linear(1024, outputs)])


def decoder(size: int, channels: int) -> nn.Module:
    widths = with_outer_levels([256, 256, 256], size)[::-1]
    start = (widths[0], *[size >> (len(widths) - 1)] * 2)
    convs: list[tuple[int, nn.Module]] = []
    for before, after in pairwise(widths):
        convs.append((before, nn.ConvTranspose2d(before, after, 3, stride=2, padding=1, output_padding=1)))
        convs.append((after, conv(after, after)))
    network = nn.Sequential(nn.Linear(LATENTS, math.prod(start)), nn.Unflatten(1, start))
    for width, layer in [*convs, (widths[-1], conv(widths[-1], channels))]:
        network.extend([nn.BatchNorm2d(width), nn.ReLU(), layer])
    return network.append(nn.Tanh())


def conv_stack(channels: int, width: int) -> nn.Module:
    pairs = pairwise([channels, width, width, channels])
    return nn.Sequential(*(layer for pair in pairs for layer in (conv(*pair), nn.LeakyReLU(0.2))))


def activated(inputs: int, outputs: int, groups: int) -> nn.Module:
    return nn.Sequential(group_norm(inputs, groups), nn.SiLU(), conv(inputs, outputs))


class Embedding(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.frequencies = nn.Buffer(torch.logspace(0, 2, features // 2))
        self.layers = nn.Sequential(nn.Linear(features // 2 * 2, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())

    def forward(self, levels: Tensor) -> Tensor:
        phases = torch.outer(levels, self.frequencies)
        return self.layers(torch.hstack([phases.cos(), phases.sin()]))


class Block(nn.Module):
    """A modulated residual block, and perhaps self-attention after it."""

    def __init__(self, inputs: int, outputs: int, embedding: int, groups: int, attends: bool = False) -> None:
        super().__init__()
        self.first = nn.Sequential(activated(inputs, outputs, groups), group_norm(outputs, groups))
        self.modulation = nn.Linear(embedding, 2 * outputs)
        self.second = nn.Sequential(nn.SiLU(), conv(outputs, outputs))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)
        parts = [group_norm(outputs, groups), nn.Linear(outputs, 3 * outputs), nn.Linear(outputs, outputs)]
        self.attention = nn.ModuleList(parts if attends else [])

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        scale, shift = self.modulation(level).view(len(x), 2, -1, 1, 1).unbind(1)
        x = self.second(torch.addcmul(shift, self.first(x), scale + 1)) + self.shortcut(x)
        if not self.attention:
            return x
        norm, project, combine = self.attention
        batch, channels, height, width = x.shape
        heads = project(norm(x).permute(0, 2, 3, 1)).reshape(batch, -1, 12, channels // 4).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(*heads.chunk(3, dim=1))
        return x + combine(mixed.transpose(1, 2).reshape(batch, height, width, channels)).permute(0, 3, 1, 2)


class ImprovedUNet(nn.Module):
    def __init__(self, size: int, channels: int, base: int) -> None:
        super().__init__()
        multipliers = [(1, 2, 2, 2), (1, 2, 3, 4), (1, 1, 2, 3, 4), (1, 1, 2, 2, 4, 4)][doublings(size)]
        self.embedding, self.stem = Embedding(base, 4 * base), conv(channels, base)
        self.head = activated(base, 2 * channels, 32)
        self.descent, self.ascent = nn.ModuleList(), nn.ModuleList()
        width = base
        # Each layer down leaves a skip for one block up, so the ascent is built backwards alongside.
        for depth, multiplier in enumerate(multipliers):
            own, attends = base * multiplier, (32 << doublings(size)) >> depth in (8, 16)
            below = base * multipliers[min(depth + 1, len(multipliers) - 1)]
            if depth > 0:
                self.descent.append(conv(width, width, stride=2))
                self.ascent.insert(0, nn.Sequential(nn.Upsample(scale_factor=2), conv(own, own)))
            self.descent.extend(Block(inputs, own, 4 * base, 32, attends) for inputs in (width, own))
            for inputs in (own + width, own + own, below + own):
                self.ascent.insert(0, Block(inputs, own, 4 * base, 32, attends))
            width = own
        self.bottom = nn.ModuleList([Block(width, width, 4 * base, 32, True), Block(width, width, 4 * base, 32)])

    def forward(self, images: Tensor, levels: Tensor) -> Tensor:
        level, x = self.embedding(levels), self.stem(images)
        trail = [x]
        for layer in self.descent:
            x = layer(x, level) if isinstance(layer, Block) else layer(x)
            trail.append(x)
        for layer in self.bottom:
            x = layer(x, level)
        for layer in self.ascent:
            x = layer(torch.cat((x, trail.pop()), dim=1), level) if isinstance(layer, Block) else layer(x)
        return self.head(x)


class CompactUNet(nn.Module):
    def __init__(self, size: int, channels: int, width: int) -> None:
        super().__init__()
        self.patch, outer = (2, doublings(size) + 1) if doublings(size) < 2 else (4, doublings(size))
        folded, wide = channels * self.patch**2, 2 * width
        self.embedding, self.stem, self.head = Embedding(32, 128), conv(folded, width), activated(width, folded, 8)
        self.descent = nn.ModuleList(Block(width, outputs, 128, 8) for outputs in [width] * outer + [wide])
        self.bottom = nn.ModuleList(Block(wide, wide, 128, 8) for _ in range(2))
        self.ascent = nn.ModuleList(Block(own, own, 128, 8) for own in [wide] + [width] * outer)
        self.narrow = nn.Conv2d(wide, width, 1)

    def forward(self, images: Tensor, levels: Tensor) -> Tensor:
        level, x = self.embedding(levels), self.stem(functional.pixel_unshuffle(images, self.patch))
        trail = []
        for block in self.descent:
            trail.append(block(x, level))
            x = functional.avg_pool2d(trail[-1], 2)
        for block in self.bottom:
            x = block(x, level)
        for index, block in enumerate(self.ascent):
            x = block(functional.interpolate(x, scale_factor=2.0) + trail.pop(), level)
            if index == 0:
                x = self.narrow(x)
        return functional.pixel_shuffle(self.head(x), self.patch)
