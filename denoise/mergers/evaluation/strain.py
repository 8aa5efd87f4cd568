"""Report sections common to all experiments on strain samples."""

from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from torch import Tensor

from denoise.data.base import Batch, Split
from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.data.strain import StrainData
from denoise.mergers.dsp.whitening import WHITENED_BIN_COUNT, compute_windowed_spectrum
from denoise.mergers.models.preprocessing import ChirpImager
from denoise.mergers.reports.strain import plot_image_grid, plot_psd, plot_whitening
from denoise.training.reports.page import Section


def select_examples(batch: Batch, whitened: Tensor) -> Tensor:
    """Return the indices in `batch` of a loud merger, a moderate one and, if there is one, a negative."""
    # Files have no SNR, so the peak of the whitened strain is used instead.
    loudest_first = batch.get("snr", whitened.abs().amax(-1).sum(-1)).argsort(descending=True)
    mergers = loudest_first[batch["label"][loudest_first] == 1]
    noise = (batch["label"] == 0).nonzero()[:, 0]
    return torch.cat([mergers[:1], mergers[len(mergers) // 3 :][:1], noise[:1]])


def load_examples(data: StrainData, split: Split) -> Batch:
    """Return the raw samples of `split` that `select_examples` selects."""
    batch = {
        key: value.to(data.preprocessing.asd.device) for key, value in data.load_raw_examples(split).items()
    }
    indices = select_examples(batch, data.preprocessing.whiten(batch["strain"]))
    return {key: value[indices] for key, value in batch.items()}


def create_preprocessing_sections(data: StrainData) -> list[Section]:
    """Return the report's sections on whitening and on the noise PSD."""
    whitener, strain = data.preprocessing, load_examples(data, "test")["strain"][0]
    imager = ChirpImager(whitener.detectors, rows=64, columns=256, seconds=WINDOW_SECONDS, omega=8)
    raw = compute_windowed_spectrum(strain[0] / strain[0].abs().max())[:WHITENED_BIN_COUNT]
    stages = {
        "Raw strain": (strain[0], imager.compute_image(raw)),
        "Whitened": (whitener.whiten(strain)[0], imager.compute_image(whitener.compute_spectrum(strain)[0])),
    }
    return [
        Section(
            "Whitening",
            f"A loud test sample in {whitener.detectors[0]}, and its CWT magnitude.",
            plot_whitening({name: (a.cpu().numpy(), b.cpu().numpy()) for name, (a, b) in stages.items()}),
        ),
        Section(
            "Noise spectrum",
            "The mean over training noise, which whitening divides out.",
            plot_psd(whitener.asd.cpu().numpy(), whitener.detectors),
        ),
    ]


@torch.no_grad()
def plot_example_images(
    data: StrainData, split: Split, image_filter: Callable[[Tensor], Tensor] | None
) -> Figure:
    """Plot the first detector's noisy image of each example, with the clean and filtered ones if they
    exist."""
    imager, batch = data.preprocessing, load_examples(data, split)
    columns = {"Noisy": imager(batch["strain"])[:, :1]}
    if "signal" in batch:
        columns["Clean"] = imager(batch["signal"])[:, :1]
    if image_filter:
        columns["Filtered"] = image_filter(columns["Noisy"]).float()
    return plot_image_grid(
        {title: images[:, 0].cpu().numpy() for title, images in columns.items()}, imager.seconds
    )


def create_images_section(data: StrainData, image_filter: Callable[[Tensor], Tensor] | None) -> Section:
    """Return the report's section with `plot_example_images` of the test split."""
    text = f"Test samples in {data.detectors[0]}: a loud merger, a moderate one and any with noise alone."
    return Section("Images", text, plot_example_images(data, "test", image_filter))
