"""What is exported of each model: a module from whitened strain or a standardized series to its output."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from denoise.errors import DenoiseError
from denoise.mergers.constants import WHITENED_RATE_HZ, WINDOW_SECONDS
from denoise.mergers.models.classifier import MergerClassifier
from denoise.mergers.models.coherent.waveform_network import WaveformNetwork
from denoise.mergers.models.preprocessing import ChirpImager, Whitener
from denoise.series.models.networks import SeriesWindows
from denoise.training.denoiser import Denoiser
from denoise.training.model import Model

WHITENED_SAMPLES = int(WINDOW_SECONDS * WHITENED_RATE_HZ)


@dataclass(frozen=True)
class Pipeline:
    """A module of one float32 tensor (batch, *`input_shape`), with the names and meaning of its ends."""

    module: nn.Module
    input_shape: tuple[int, ...]
    input_name: str
    output_name: str
    description: str
    """How to prepare the input, and what the output holds."""


class _FromWhitenedStrain(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, whitened: Tensor) -> Tensor:
        imager = self.model.preprocessing
        is_imaged = isinstance(imager, ChirpImager)
        inputs = imager.compute_image(torch.fft.rfft(whitened, norm="ortho")) if is_imaged else whitened
        if isinstance(self.model, MergerClassifier):
            return self.model.predict({"input": inputs, "asd": imager.asd})
        return (
            self.model(inputs.flatten(0, 1)[:, None]).reshape(inputs.shape)
            if is_imaged
            else self.model(inputs)
        )


def create_pipeline(model: Model) -> Pipeline:
    """Return the exportable form of `model`, or raise `DenoiseError` if it has none."""
    preprocessing = model.preprocessing
    if isinstance(model, WaveformNetwork):
        raise DenoiseError(
            f"A {model.spec['kind']} network cannot be exported: it splits and groups each batch by its "
            "values, and an exported graph would repeat the choices made for one example. Run it with "
            "`denoise.checkpoint.load`, or export a `strain_classifier` or an `effnet_classifier`."
        )
    if isinstance(model, Denoiser) and isinstance(preprocessing, SeriesWindows):
        return _create_series_pipeline(model, preprocessing)
    if isinstance(model, Denoiser | MergerClassifier) and isinstance(preprocessing, Whitener):
        return _create_strain_pipeline(model, preprocessing)
    raise DenoiseError(
        f"A {model.spec['kind']} model cannot be exported. Give a U-Net, a CAE or a classifier."
    )


def _create_series_pipeline(model: Denoiser, windows: SeriesWindows) -> Pipeline:
    mean = "each window's own mean" if windows.centre_windows else "the series' mean"
    samples = "every other sample of the series" if windows.halves else "consecutive samples"
    description = (
        f"Input: windows (batch, 1, {windows.window}) of {samples}, minus {mean}, divided by "
        f"{windows.scale!r}. Output: the denoised windows, in the same shape and units."
    )
    return Pipeline(model, (1, windows.window), "standardized_series", "denoised_series", description)


def _create_strain_pipeline(model: Model, whitener: Whitener) -> Pipeline:
    shape = len(whitener.detectors), WHITENED_SAMPLES
    if isinstance(model, MergerClassifier):
        name, output = "log_odds", "the log-odds of a merger (batch,)"
    elif isinstance(whitener, ChirpImager):
        name = "filtered_images"
        output = (
            f"filtered CWT magnitudes (batch, {shape[0]}, {len(whitener.frequencies)}, {whitener.columns})"
        )
    else:
        name, output = "filtered_strain", "the filtered strain, in the same shape"
    description = (
        f"Input: whitened strain (batch, {shape[0]}, {shape[1]}) of {', '.join(whitener.detectors)}: 2 s at "
        f"{WHITENED_RATE_HZ} Hz, with unit power in each bin of an orthonormal FFT from 20 to 500 Hz. "
        f"Output: {output}."
    )
    return Pipeline(_FromWhitenedStrain(model).eval(), shape, "whitened_strain", name, description)
