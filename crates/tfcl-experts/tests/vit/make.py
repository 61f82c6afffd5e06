"""Writes a tiny ViT with random weights, as timm saves one, and timm's features of two images."""

import json
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

torch.manual_seed(0)
arguments = {"img_size": 8, "patch_size": 4, "embed_dim": 16, "depth": 5, "num_heads": 2}
model = timm.create_model("vit_tiny_patch16_224", num_classes=3, **arguments).eval().requires_grad_(False)
for name, array in model.named_parameters():
    array.add_(0.15 * torch.randn_like(array))
    # Small tokens make the norms' epsilon matter.
    array.mul_(0.01 if "embed" in name or name == "cls_token" else 1)
mean, std = [0.5, 0.4, 0.3], [0.2, 0.5, 0.25]
images = (torch.arange(2 * 192) * 37 % 251).reshape(2, 8, 8, 3)
pixels = ((images / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2)

folder = Path(__file__).parent
save_file(model.state_dict(), folder / "model.safetensors")
config = {"architecture": "vit_tiny_patch16_224", "global_pool": "token", "model_args": arguments}
(folder / "config.json").write_text(json.dumps(config | {"pretrained_cfg": {"mean": mean, "std": std}}) + "\n")
features = model.forward_head(model.forward_features(pixels), pre_logits=True)
(folder / "features.json").write_text(json.dumps([round(x, 6) for x in features.flatten().tolist()]) + "\n")
