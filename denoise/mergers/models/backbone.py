"""Image backbones from timm, and their ImageNet weights."""

import errno
import os
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoise.errors import DenoiseError
from denoise.registry import register
from denoise.runtime.cache import get_cache_directory

WEIGHTS_FILE = "model.safetensors"
PREFETCHED_BACKBONES = ("efficientnet_b0.ra_in1k", "tf_efficientnet_b7.ra_in1k")
DISK_ERROR_MESSAGES = tuple(
    map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES))
)
"""Matched as text, because the hub's Rust client does not report `errno`."""
MAX_SMALL_MAP_PIXELS = 8
"""Largest feature map for which `_DepthwiseConv2d` is faster, with AVX2 and with AVX-512."""


@register("timm")
class TimmBackbone(nn.Module):
    """Images (batch, 3, rows, columns) with values near [0, 1] to pooled features (batch, `num_features`).

    Args:
        weights: `imagenet`, the path of a weights file, or `None` for random weights.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: str | None = "imagenet") -> None:
        import timm

        super().__init__()
        _check_model_name(name)
        self.name, self.weights = name, weights
        self.network = timm.create_model(name, num_classes=0).to(memory_format=torch.channels_last)
        for layer in self.network.modules():
            if _DepthwiseConv2d.can_replace(layer):
                layer.__class__ = _DepthwiseConv2d  # keeps the layer's weights and their names
        self.num_features = getattr(self.network, "head_hidden_size", self.network.num_features)
        statistics = timm.get_pretrained_cfg(name)
        mean, std = (statistics.mean, statistics.std) if statistics else ((0.0,), (1.0,))
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(std)[:, None, None], persistent=False)
        self.is_graph_safe = "efficientnet" in name or name.startswith("resnet")

    def load_pretrained(self) -> None:
        from timm.models import load_state_dict

        if self.weights is None:
            return
        path = fetch_weights(self.name) if self.weights == "imagenet" else Path(self.weights).expanduser()
        try:
            published = load_state_dict(str(path))
            self.network.load_state_dict({key: published[key] for key in self.network.state_dict()})
        except Exception as error:  # a missing, damaged or foreign file each raise their own type
            raise DenoiseError(
                f"{path} does not hold timm's weights for {self.name}. Check the path."
            ) from error

    def forward(self, images: Tensor) -> Tensor:
        return self.network(((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last))


class _DepthwiseConv2d(nn.Conv2d):
    """The same convolution, with a faster gradient on the CPU for maps about as small as the kernel.

    oneDNN has only a slow general routine for those, which took half of EfficientNet's step with AVX2.
    Padding explicitly, and dropping the taps that overlap only padding, selects its fast routine.
    """

    @staticmethod
    def can_replace(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Conv2d
            and layer.groups == layer.in_channels > 1
            and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
            and layer.padding == tuple((size - 1) / 2 for size in layer.kernel_size)
        )

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = maps.shape[-2:]
        if not (self.training and maps.is_cpu and rows * columns <= MAX_SMALL_MAP_PIXELS):
            return super().forward(maps)
        middle_row, middle_column = (size // 2 for size in self.kernel_size)
        up, left = min(middle_row, rows - 1), min(middle_column, columns - 1)
        taps = self.weight[
            ..., middle_row - up : middle_row + up + 1, middle_column - left : middle_column + left + 1
        ]
        padded = functional.pad(maps, (left, left, up, up))
        return functional.conv2d(padded, taps, self.bias, self.stride, groups=self.groups)


def fetch_weights(name: str) -> Path:
    """Return the path of the backbone's published weights, downloaded if no cache has an undamaged copy.

    Both Hugging Face's cache and denoise's are searched. A download goes to the first if `HF_HOME` or
    `HF_HUB_CACHE` is set.
    """
    import timm
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    _check_model_name(name)
    published = timm.get_pretrained_cfg(name)
    repository = published and published.hf_hub_id
    if not repository:
        raise DenoiseError(f"timm has no ImageNet weights for {name}. Pass `model.backbone.weights=null`.")
    caches = [Path(constants.HF_HUB_CACHE), get_cache_directory() / "pretrained"]
    if os.environ.keys() & {"HF_HOME", "HF_HUB_CACHE"}:
        caches.reverse()
    for cache in caches:  # the last one receives the download
        cached = try_to_load_from_cache(repository, WEIGHTS_FILE, cache_dir=cache)
        if isinstance(cached, str) and _is_valid_safetensors(cached):
            return Path(cached)
    try:
        return Path(hf_hub_download(repository, WEIGHTS_FILE, cache_dir=cache, force_download=bool(cached)))
    except Exception as error:  # the hub's client passes on each network library's own errors
        disk_error = next((message for message in DISK_ERROR_MESSAGES if message in str(error)), None)
        if disk_error:
            raise DenoiseError(
                f"Cannot write the ImageNet weights into {cache}: {disk_error}. Make room there, or set "
                "HF_HOME to another directory."
            ) from error
        raise DenoiseError(
            f"Could not download the ImageNet weights of {name}. Either run `denoise fetch {name}` on a "
            f"connected machine that shares this cache; or save {WEIGHTS_FILE} from "
            f"huggingface.co/{repository} and pass `model.backbone.weights=FILE`; or train without "
            "them, with `model.backbone.weights=null`."
        ) from error


def _is_valid_safetensors(path: str) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "pt"):
            return True
    except SafetensorError:
        return False


def _check_model_name(name: str) -> None:
    import timm

    try:
        timm.get_pretrained_cfg(name, allow_unregistered=True)
        known = timm.is_model(name)
    except RuntimeError:  # an unknown tag after the dot
        known = False
    if not known:
        raise DenoiseError(f"timm has no model {name!r}. Try efficientnet_b0.ra_in1k.")
