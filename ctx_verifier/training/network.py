"""Building the appearance network. This is the only file that needs PyTorch.

Its first five layers are those of MobileNetV4-Conv-Small (Qin et al., 2024), with the ImageNet
weights of Ross Wightman's timm (Apache-2.0). The layers after them are new, and all are trained.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from tqdm import tqdm

from ctx_verifier.evidence.network import ANSWERS, Network, standardised
from ctx_verifier.training.crops import LabelledSet, batches, kinds_of

BACKBONE = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_SIDE = 48  # Pixels. At 64 it ranks a little better, and takes nearly twice as long.
_BATCH = 128
_LEARNING_RATE, _WEIGHT_DECAY = 0.002, 0.05
_WARM_UP_STEPS = 60
_DECAY_SHARE = 0.7  # The last share of the steps, over which the rate falls to zero.
_ANSWER_WEIGHTS = (1.0, 1.0, 0.5)  # In the loss, for each of the ANSWERS.
_FIRST_ANSWER = -3.0  # Log odds. Most crops show none of most kinds.


class _Layer(NamedTuple):
    """pretrained: the prefixes of its convolution and its normalisation among the backbone's."""

    outputs: int
    size: int
    stride: int = 1
    padding: int = 0
    pretrained: tuple[str, str] | None = None


_LAYERS = (
    _Layer(32, 3, 2, 1, ("conv_stem", "bn1")),
    _Layer(32, 3, 2, 1, ("blocks.0.0.conv", "blocks.0.0.bn1")),
    _Layer(32, 1, 1, 0, ("blocks.0.1.conv", "blocks.0.1.bn1")),
    _Layer(96, 3, 2, 1, ("blocks.1.0.conv", "blocks.1.0.bn1")),
    _Layer(64, 1, 1, 0, ("blocks.1.1.conv", "blocks.1.1.bn1")),
    _Layer(64, 3, padding=1),
    _Layer(96, 3, stride=2, padding=1),
    _Layer(96, 3, padding=1),
    _Layer(128, 3),
)


def build_network(
    sets: Sequence[LabelledSet], crops: int, seed: int = 0, *, progress: bool = False
) -> Network:
    """Train a network on this many crops of some labelled images."""
    torch.manual_seed(seed)
    kinds, steps = kinds_of(sets), max(crops // _BATCH, 1)
    module = pretrained_module(len(kinds))
    optimiser = torch.optim.AdamW(
        module.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )

    def rate_share(step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, (1 - step / steps) / _DECAY_SHARE, 1)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, rate_share)
    # Half precision is twice as fast where the processor has it, and far slower where it has not.
    half = torch.ops.mkldnn._is_mkldnn_bf16_supported() and torch.cpu._is_avx512_bf16_supported()
    first_batches = islice(batches(sets, _SIDE, _BATCH, np.random.default_rng(seed)), steps)
    for batch in tqdm(
        first_batches, "teaching the network", steps, leave=False, disable=not progress
    ):
        with torch.autocast("cpu", enabled=half):
            answers = module(torch.from_numpy(standardised(batch.pixels)[0]).permute(0, 3, 1, 2))
        loss = nn.functional.binary_cross_entropy_with_logits(
            answers.float().view(batch.answers.shape),
            torch.from_numpy(batch.answers),
            torch.from_numpy(batch.weights) * torch.tensor(_ANSWER_WEIGHTS),
            reduction="sum",
        )
        optimiser.zero_grad()
        (loss / _BATCH).backward()
        optimiser.step()
        schedule.step()
    return exported(module, kinds)


def pretrained_module(kind_count: int) -> Any:
    """The network in PyTorch, before training. The backbone is downloaded once, and cached."""
    weights = load_file(hf_hub_download(BACKBONE, "model.safetensors"))
    weights["conv_stem.weight"] = weights["conv_stem.weight"].flip(1)  # From RGB to BGR.
    blocks, inputs = [], 3
    for outputs, size, stride, padding, pretrained in _LAYERS:
        convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
        norm = nn.BatchNorm2d(outputs)
        if pretrained:
            kernel = weights[f"{pretrained[0]}.weight"]
            # Normalisation hides a kernel's scale, but that scale sets how fast it learns.
            convolution.weight.data = kernel * (2 / kernel[0].numel()) ** 0.5 / kernel.std()
            norm.load_state_dict({k: weights[f"{pretrained[1]}.{k}"] for k in norm.state_dict()})
        blocks.append(nn.Sequential(convolution, norm, nn.ReLU(inplace=True)))
        inputs = outputs
    readout = nn.Linear(inputs, kind_count * len(ANSWERS))
    nn.init.constant_(readout.bias, _FIRST_ANSWER)
    return nn.Sequential(*blocks, nn.Flatten(), readout).to(memory_format=torch.channels_last)


def exported(module: Any, kinds: tuple[tuple[str, ...], ...]) -> Network:
    """A trained module as plain arrays, with each normalisation folded into its convolution."""
    *blocks, _, readout = module.eval().requires_grad_(False)
    fused = [nn.utils.fuse_conv_bn_eval(convolution, norm) for convolution, norm, _ in blocks]
    weights = torch.cat([readout.weight.T, readout.bias[None]]).numpy()
    return Network(
        side=_SIDE,
        kernels=tuple(each.weight.permute(2, 3, 1, 0).numpy().astype(np.float16) for each in fused),
        biases=tuple(each.bias.numpy() for each in fused),
        strides=tuple(layer.stride for layer in _LAYERS),
        paddings=tuple(layer.padding for layer in _LAYERS),
        kinds=kinds,
        readout=weights.reshape(len(weights), len(kinds), len(ANSWERS)),
    )
