"""Times one variant of one of `tfcl bench`'s workloads in PyTorch, and prints the result as `tfcl bench --json` does."""

import argparse
import json
import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast
from unittest import mock

import networks
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

Work = Callable[[], object]
BATCHES = {"unet-step": 16, "unet-forward": 16, "inception": 16, "vit": 16, "compact-step": 32, "conv-step": 32}


@dataclass
class Bench:
    variant: str
    size: int
    channels: int
    batch: int
    width: int | None
    parameters: int = field(default=0, init=False)

    @property
    def layout(self) -> torch.memory_format:
        return torch.contiguous_format if self.variant == "plain" else torch.channels_last

    def images(self) -> Tensor:
        return torch.rand(self.batch, self.channels, self.size, self.size).contiguous(memory_format=self.layout)

    def latents(self) -> Tensor:
        return torch.randn(self.batch, networks.LATENTS)

    def ready(self, network: nn.Module, can_compile: bool = True) -> nn.Module:
        self.parameters += sum(array.numel() for array in network.parameters())
        network = network.to(memory_format=self.layout)  # type: ignore[call-overload]
        return cast(nn.Module, torch.compile(network)) if self.variant == "compiled" and can_compile else network


def trainer(*modules: nn.Module) -> Callable[[Tensor], None]:
    arrays = [array for module in modules for array in module.parameters()]
    adam = torch.optim.Adam(arrays, lr=2e-4, fused=True)

    def update(loss: Tensor) -> None:
        loss.backward()
        adam.step()
        adam.zero_grad()

    return update


def gan_step(bench: Bench) -> Work:
    generator = bench.ready(networks.decoder(bench.size, bench.channels))
    # torch.compile cannot differentiate twice, which the penalty needs.
    critic = bench.ready(networks.encoder(bench.size, bench.channels, 1), can_compile=False)
    update_generator, update_critic, real = trainer(generator), trainer(critic), bench.images()

    def work() -> None:
        with torch.no_grad():
            fake = generator(bench.latents())
            between = fake.lerp(real, torch.rand(bench.batch, 1, 1, 1))
        critic.requires_grad_(True)
        between = between.requires_grad_().view_as(between)  # The counter cannot follow the gradient of a leaf.
        slopes = torch.autograd.grad(critic(between).sum(), between, create_graph=True)[0]
        lengths = torch.linalg.vector_norm(slopes, dim=(1, 2, 3))
        update_critic((critic(fake) - critic(real)).mean() + 10 * ((lengths - 1) ** 2).mean())
        critic.requires_grad_(False)
        update_generator(critic(generator(bench.latents())).mean().neg())

    return work


def vae_step(bench: Bench) -> Work:
    encoder = bench.ready(networks.encoder(bench.size, bench.channels, 2 * networks.LATENTS))
    decoder = bench.ready(networks.decoder(bench.size, bench.channels))
    update, images = trainer(encoder, decoder), bench.images()

    def work() -> None:
        mean, log_variance = encoder(images).split(networks.LATENTS, dim=1)
        copies = decoder(torch.addcmul(mean, (0.5 * log_variance).exp(), bench.latents()))
        divergence = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum()
        update((nn.functional.mse_loss(copies, images, reduction="sum") + divergence) / bench.batch)

    return work


def denoiser(bench: Bench, name: str) -> Work:
    kind, width = (networks.ImprovedUNet, 64) if name.startswith("unet") else (networks.CompactUNet, 48)
    network = bench.ready(kind(bench.size, bench.channels, bench.width or width))
    images, target, levels = bench.images(), bench.images(), torch.rand(bench.batch)
    if name.endswith("forward"):
        return torch.no_grad()(lambda: network(images, levels))
    update = trainer(network)
    return lambda: update(nn.functional.mse_loss(network(images, levels)[:, : bench.channels], target))


def conv_step(bench: Bench) -> Work:
    network, images = bench.ready(networks.conv_stack(bench.channels, bench.width or 64)), bench.images()
    return lambda: torch.autograd.grad(nn.functional.mse_loss(network(images), images), list(network.parameters()))


def inception(bench: Bench) -> Work:
    from pytorch_fid import inception as fid

    # Random weights take as long, and need no download.
    with mock.patch.object(fid, "load_state_dict_from_url"), mock.patch.object(nn.Module, "load_state_dict"):
        network, images = bench.ready(fid.InceptionV3().eval()), bench.images()
    return torch.no_grad()(lambda: network(images))


def vit(bench: Bench) -> Work:
    import timm

    bench.size = 224
    network, images = bench.ready(timm.create_model("vit_base_patch16_224", num_classes=0).eval()), bench.images()
    return torch.no_grad()(lambda: network(images))


def frechet(bench: Bench) -> Work:
    from torchmetrics.image.fid import _compute_fid

    sets = [torch.randn(5000, 2048).mm(torch.randn(2048, 2048)).div(45).clamp(min=0).double() for _ in "ab"]
    return lambda: _compute_fid(*(moment for rows in sets for moment in (rows.mean(dim=0), torch.cov(rows.T))))


def js(bench: Bench) -> Work:
    batch, memories = bench.images(), torch.stack([bench.images() for _ in range(16)])
    return lambda: float(((memories - batch) ** 2).flatten(1).mean(dim=1).amin())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--variant", choices=["plain", "channels-last", "compiled"], default="plain")
    for option, default in {"--size": 32, "--channels": 3, "--batch": None, "--width": None}.items():
        parser.add_argument(option, type=int, default=default)
    parser.add_argument("--count", action="store_true", help="print its multiply-adds instead")
    parser.add_argument("--device", choices=["cpu", "cuda", "mps"], default="cpu")
    args = parser.parse_args()
    torch.set_default_device(args.device)
    # As in tfcl, a GPU trains in TF32 and takes features in full precision.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = args.name not in ("inception", "vit")
    torch.backends.cudnn.benchmark = True
    bench = Bench(args.variant, args.size, args.channels, args.batch or BATCHES.get(args.name, 64), args.width)
    others = {
        make.__name__.replace("_", "-"): make for make in (gan_step, vae_step, conv_step, inception, vit, frechet, js)
    }
    work = others[args.name](bench) if args.name in others else denoiser(bench, args.name)
    if args.count:
        with FlopCounterMode(display=False) as counter:
            work()
        return print(counter.get_total_flops() // 2)
    wait = torch.get_device_module(args.device).synchronize
    work()
    wait()
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 3 and len(times) < 200):
        times.append(timeit.timeit(lambda: (work(), wait()), number=1))
    print(json.dumps({"name": args.name, "seconds": statistics.median(times), "parameters": bench.parameters}))


if __name__ == "__main__":
    main()
