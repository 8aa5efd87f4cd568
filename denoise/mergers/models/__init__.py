"""LightningModules and their submodules. Importing this package registers their kinds."""

from denoise.mergers.models.backbone import TimmBackbone
from denoise.mergers.models.coherent.network import CoherentNetwork
from denoise.mergers.models.effnet import EffNetClassifier
from denoise.mergers.models.preprocessing import ChirpImager, Whitener
from denoise.mergers.models.resnet import ResNet1D
from denoise.mergers.models.search.network import SearchNetwork
from denoise.mergers.models.strain_classifier import StrainClassifier
from denoise.mergers.models.unet2d import DifferenceFilter, UNet2D

__all__ = [
    "ChirpImager",
    "CoherentNetwork",
    "DifferenceFilter",
    "EffNetClassifier",
    "ResNet1D",
    "SearchNetwork",
    "StrainClassifier",
    "TimmBackbone",
    "UNet2D",
    "Whitener",
]
