"""Architectures beyond the six, with seeded weights: time does not depend on training."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

Network = tuple[torch.nn.Module, torch.Tensor]


class _Tagger(torch.nn.Module):
    def __init__(self, layer: Any, width: int, bidirectional: bool) -> None:
        super().__init__()
        self.layer = layer(80, width, num_layers=2, bidirectional=bidirectional, batch_first=True)
        self.head = torch.nn.Linear(width * (1 + bidirectional), 29)

    def forward(self, frames: torch.Tensor) -> Any:
        return self.head(self.layer(frames)[0])


class _Encoder(torch.nn.Module):
    def __init__(self, kind: str, layers: int) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(
            kind, num_hidden_layers=layers, vocab_size=2000, use_cache=False
        )
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, tokens: torch.Tensor) -> Any:
        return self.model(tokens).last_hidden_state


def _images(name: str, *shape: int) -> Callable[[], Network]:
    def build() -> Network:
        network, images = timm.create_model(name), torch.randn(shape)
        # Untrained norms would let the activations fade away, or grow without bound.
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                torch.nn.init.uniform_(module.weight, 0.5, 1.0)
            elif isinstance(module, torch.nn.Linear) and not module.weight.any():
                module.reset_parameters()
        network(torch.randn(2, *shape[1:]))
        return network, images

    return build


NETWORKS: dict[str, Callable[[], Network]] = {
    "efficientnet_b0": _images("efficientnet_b0", 1, 3, 224, 224),
    "mobilenetv3_batch32": _images("mobilenetv3_small_100", 32, 3, 128, 128),
    "regnety_008": _images("regnety_008", 1, 3, 224, 224),
    "convnext_atto": _images("convnext_atto", 1, 3, 224, 224),
    "resnet18_batch3_odd": _images("resnet18", 3, 3, 161, 203),
    "resnext50_160": _images("resnext50_32x4d", 1, 3, 160, 160),
    "mobilenetv4_small": _images("mobilenetv4_conv_small", 1, 3, 224, 224),
    "repvgg_a0_odd": _images("repvgg_a0", 1, 3, 131, 175),
    "mobilevit_xxs": _images("mobilevit_xxs", 1, 3, 256, 256),
    "deit_tiny_batch3": _images("deit_tiny_patch16_224", 3, 3, 224, 224),
    "mixer_s32": _images("mixer_s32_224", 1, 3, 224, 224),
    "poolformer_s12": _images("poolformer_s12", 1, 3, 224, 224),
    "distilbert_77": lambda: (_Encoder("distilbert", 3), torch.randint(2000, (1, 77))),
    "gpt2_33": lambda: (_Encoder("gpt2", 2), torch.randint(2000, (1, 33))),
    "lstm_101": lambda: (_Tagger(torch.nn.LSTM, 256, True), torch.randn(1, 101, 80)),
    "gru_batch3": lambda: (_Tagger(torch.nn.GRU, 128, False), torch.randn(3, 49, 80)),
}


def export(name: str, path: Path) -> None:
    """Writes one of `NETWORKS` as an ONNX file."""
    torch.manual_seed(0)
    with torch.no_grad():
        network, example = NETWORKS[name]()
    torch.onnx.export(
        network.eval(), (example,), path, opset_version=21, external_data=False, verbose=False
    )
