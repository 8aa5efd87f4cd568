"""The chirp paper's classifier: an optional filter, the three-channel image, a backbone and a linear head."""

import copy
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from denoise.data.base import Batch, Split, SteppedData
from denoise.errors import DenoiseError
from denoise.mergers.data.detection import LabelledStrain
from denoise.mergers.models.classifier import MergerClassifier
from denoise.mergers.models.preprocessing import ChirpImager, stack_three_channels
from denoise.registry import Spec, build_if_spec, register
from denoise.runtime.cache import build_once
from denoise.runtime.devices import use_mixed_precision
from denoise.runtime.npy_stream import write_in_parts
from denoise.runtime.progress import show_progress
from denoise.training import ranks
from denoise.training.denoiser import Denoiser
from denoise.training.model import Model

DEFAULT_BACKBONE: Spec = {"kind": "timm", "name": "efficientnet_b0.ra_in1k", "weights": "imagenet"}


@register("effnet_classifier")
class EffNetClassifier(MergerClassifier):
    """Detects mergers in the CWT images of two detectors.

    Args:
        backbone: A module from (batch, 3, rows, columns) to (batch, its `num_features`), or the spec of one;
            `None` for EfficientNet-B0 with ImageNet weights.
        layers: Which to train: the `last`, or `all`.
        filter: The `Denoiser` to apply first, or its spec. A frozen copy is used. A `filter` stage sets it.
        gain: Factor that brings magnitudes into the backbone's range of about 0 to 1.
    """

    def __init__(
        self,
        backbone: nn.Module | Spec | None = None,
        layers: str = "all",
        filter: Denoiser | Spec | None = None,
        gain: float = 0.25,
        **training: Any,
    ) -> None:
        super().__init__(**training)
        if layers not in ("last", "all"):
            raise DenoiseError(f"`model.layers` is {layers!r}; it must be `last` or `all`.")
        self.frozen_backbone, self.gain = layers == "last", gain
        self.filter = None if filter is None else _copy_frozen(build_if_spec(filter))
        self.backbone = build_if_spec(DEFAULT_BACKBONE if backbone is None else backbone).requires_grad_(
            not self.frozen_backbone
        )
        features = self.backbone.num_features
        # Standardising frozen features improves the conditioning. At inference, the head is still linear.
        normalization = (
            nn.BatchNorm1d(features, eps=1e-3, affine=False) if self.frozen_backbone else nn.Identity()
        )
        output_layer = nn.Linear(features, 1)
        nn.init.zeros_(output_layer.weight)
        self.head = nn.Sequential(normalization, output_layer)
        self.train()

    def attach(self, stage: str, earlier: Model) -> None:
        if not isinstance(earlier, Denoiser) or not isinstance(earlier.preprocessing, ChirpImager):
            raise DenoiseError(f"`{stage}.checkpoint` must be a filter, from n2c_unet or n2n_unet.")
        trained, current = earlier.preprocessing.spec, self.preprocessing.spec
        for key in trained.keys() - {"detectors"}:
            if trained[key] != current[key]:
                raise DenoiseError(
                    f"The filter was trained on images with {key}={trained[key]}, "
                    f"not {current[key]}. Use its scale, or pass `data.preprocessing.{key}={trained[key]}`."
                )
        self.initialize_weights()
        self.filter = _copy_frozen(earlier)
        self.update_arguments(filter=earlier.spec)
        self.provenance["filter"] = earlier.provenance

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Frozen modules stay in evaluation mode, so that their batch statistics stay fixed."""
        super().train(mode)
        if self.filter is not None:
            self.filter.eval()
        if self.frozen_backbone:
            self.backbone.eval()
        return self

    @torch.no_grad()
    def apply_filter(self, images: Tensor) -> Tensor:
        """Apply the filter, if any, to each detector's image in `images` (batch, detectors, rows,
        columns)."""
        if self.filter is None:
            return images
        # Reported scores are always in full precision.
        with use_mixed_precision(images.device, self.filter.fast_in_bfloat16, enabled=self.training):
            output = self.filter(images.flatten(0, 1)[:, None])
        return output.float().view(images.shape).clamp_min(0)

    @property
    def is_graph_safe(self) -> bool:
        has_safe_filter = self.filter is None or self.filter.is_graph_safe
        return (
            type(self) is EffNetClassifier
            and has_safe_filter
            and getattr(self.backbone, "is_graph_safe", False)
        )

    @torch.no_grad()
    def extract_frozen_features(self, images: Tensor) -> Tensor:
        """Apply every layer that training does not change to CWT images (batch, 2, rows, columns)."""
        if images.shape[1] != 2:
            raise DenoiseError("The three-channel image is made of two detectors, such as [H1,L1].")
        with torch.autocast(images.device.type, enabled=False):
            channels = stack_three_channels(self.apply_filter(images)) * self.gain
            return self.backbone(channels) if self.frozen_backbone else channels

    def classify(self, frozen_features: Tensor) -> Tensor:
        """Return the log-odds (batch,) for the output of `extract_frozen_features`."""
        features = frozen_features if self.frozen_backbone else self.backbone(frozen_features)
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 scores would tie
            return self.head(features.float())[:, 0]

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.extract_frozen_features(images))

    def predict(self, batch: Mapping[str, Tensor]) -> Tensor:
        return self.classify(batch["features"]) if "features" in batch else self(batch["input"])

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        return functional.binary_cross_entropy_with_logits(*self.predict_with_target(batch))

    def cache_features(self, data: SteppedData, directory: Path, step_count: float) -> None:
        if not isinstance(data, LabelledStrain):
            return
        repeats_samples = data.source.fixed and step_count * data.batch_size > data.size("train")
        splits: tuple[Split, ...] = ("train", "val") if repeats_samples else ("val",)
        for split in splits:
            path = directory / f"{split}-features.npy"
            ranks.run_on_rank_zero(partial(build_once, path, partial(self._write_features, data, split)))
            data.cached_features[split] = np.load(path, mmap_mode="r")

    def _write_features(self, data: LabelledStrain, split: Split, path: Path) -> None:
        def create_records(batch: Batch) -> np.ndarray:
            features = self.extract_frozen_features(batch["input"]).cpu().numpy()
            fields = [("features", np.float32, features.shape[1:]), ("label", np.float32)]
            records = np.empty(len(features), fields)
            records["features"], records["label"] = features, batch["label"].cpu().numpy()
            return records

        blocks = show_progress(
            data.iterate_blocks(split, self.device), f"Preparing {split}", data.count_blocks(split)
        )
        write_in_parts(path, data.size(split), map(create_records, blocks))


def _copy_frozen(denoiser: Denoiser) -> Denoiser:
    """Return a frozen copy of `denoiser` without preprocessing, since the classifier computes the images."""
    frozen = copy.deepcopy(denoiser).requires_grad_(False).eval()
    frozen.preprocessing = None
    return frozen
