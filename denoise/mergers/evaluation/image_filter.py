"""Evaluation of a CWT image filter."""

from matplotlib.figure import Figure

from denoise.evaluation.base import HELD_OUT, Assessment, evaluate_split, prefixed
from denoise.mergers.data.image_pairs import DetectorPairs
from denoise.mergers.data.strain import StrainData
from denoise.mergers.evaluation.strain import (
    create_images_section,
    create_preprocessing_sections,
    plot_example_images,
)
from denoise.training.denoiser import Denoiser
from denoise.training.reports.page import Section

CLEAN_TARGET_NOTE = "The metrics compare each filtered image with the clean one. Noise has an rms of 1."
NOISY_TARGET_NOTE = (
    "The metrics compare each U-Net's output with another detector's noisy image, so they are mostly that "
    "image's noise. Evaluate this filter by the images, and by a classifier that is trained on its output."
)


def assess(model: Denoiser, data: StrainData) -> Assessment:
    """Return the image metrics of `model` on the held-out splits, and the report's sections."""
    metrics: dict[str, float] = {}
    for split in HELD_OUT:
        metrics |= prefixed(split, evaluate_split(model, data, split) | {"samples": data.size(split)})
    explanation = Section(
        "What is measured", NOISY_TARGET_NOTE if isinstance(data, DetectorPairs) else CLEAN_TARGET_NOTE
    )
    return Assessment(
        metrics, [explanation, create_images_section(data, model), *create_preprocessing_sections(data)]
    )


def preview(model: Denoiser, data: StrainData) -> Figure:
    """Plot a few validation images before and after `model`."""
    return plot_example_images(data, "val", model)
