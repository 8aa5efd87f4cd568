"""The table of cleaning methods. It imports no heavy library, so that `--help` is quick."""

from typing import NamedTuple

from denoise.errors import DenoiseError


class CleaningMethod(NamedTuple):
    description: str
    learner: str
    """The `module:function` in this package that fits a `ChannelCleaner` to a `TrainingSet`."""
    supports_remove: bool = False


METHODS = {
    "auto": CleaningMethod(
        "models the noise, and blends a pretrained network with filters and fitted cycles",
        "auto:learn_auto",
        True,
    ),
    "classical": CleaningMethod("auto without its networks", "auto:learn_classical", True),
    "butterworth": CleaningMethod("a zero-phase Butterworth low-pass", "named_methods:learn_filter"),
    "wavelet": CleaningMethod("translation-invariant wavelet shrinkage", "named_methods:learn_filter"),
    "kalman": CleaningMethod("a Kalman smoother", "named_methods:learn_filter"),
    "fold": CleaningMethod("the mean cycle", "named_methods:learn_fold"),
    "lowpass": CleaningMethod("a 35 mHz low-pass like that of GRACE Level-1B", "named_methods:learn_lowpass"),
    "periodic_unet": CleaningMethod(
        "Noise2Noise between cycles, with a U-Net", "named_methods:learn_network"
    ),
    "periodic_cae": CleaningMethod(
        "Noise2Noise between cycles, with a convolutional auto-encoder", "named_methods:learn_network"
    ),
    "oddeven_unet": CleaningMethod(
        "Noise2Noise between odd and even samples, with a U-Net", "named_methods:learn_network"
    ),
    "oddeven_cae": CleaningMethod(
        "Noise2Noise between odd and even samples, with a convolutional auto-encoder",
        "named_methods:learn_network",
    ),
}


def find_method(name: str) -> CleaningMethod:
    """Return the entry of `METHODS` for `name`, or raise `DenoiseError`."""
    if name not in METHODS:
        raise DenoiseError(f"Unknown method {name!r}. Choose one of {', '.join(METHODS)}.")
    return METHODS[name]
