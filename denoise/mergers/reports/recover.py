"""The HTML report of a recovered event."""

from pathlib import Path

from denoise.mergers.recovery import binaries
from denoise.mergers.recovery.analysis import DETECTION_LOG_ODDS
from denoise.mergers.recovery.event import Event
from denoise.mergers.recovery.residual import SIGNIFICANCE_LEVEL
from denoise.mergers.reports import recover_figures as figures
from denoise.training.reports.page import Section, write_page

PARAMETERS = {
    "snr": ("Network SNR", ".1f"),
    "chirp_mass": ("Chirp mass, detector frame (M☉)", ".2f"),
    "mass_ratio": ("Mass ratio", ".2f"),
    "effective_spin": ("Effective spin", ".2f"),
}


def write_report(event: Event, path: Path) -> None:
    """Write the report of `event` to `path`."""
    title = f"Merger at GPS {event.gps_time:.3f}" if event.detected else f"No merger at GPS {event.at:.3f}"
    signal_note = (
        " The signal is the posterior mean."
        if event.detected
        else " No signal is drawn, since none is detected."
    )
    sections = [
        Section(
            "Data and signal" if event.detected else "Data",
            f"Whitened, with the data drawn up to {figures.LOWPASS_TRANSITION_HZ[0]:.0f} Hz.{signal_note} "
            "The residual is the data minus the signal and the glitch.",
            figures.plot_reconstruction(event),
        ),
        Section("Spectrograms", figure=figures.plot_spectrograms(event)),
        Section(
            "Residual test",
            "p is the probability that Gaussian noise has a tile, of 1/8 s by one octave, as loud as "
            "the residual's loudest.",
            table=[_build_residual_row(event, name) for name in event.detectors],
        ),
    ]
    if event.detected:
        sections += _build_merger_sections(event)
    odds = (
        f"{event.log_odds:.1f}".replace("-", "−")
        if event.log_odds > -DETECTION_LOG_ODDS
        else f"under −{DETECTION_LOG_ODDS:g}"
    )
    sections.append(
        Section(
            "Evidence and priors",
            f"The log odds of a merger against noise and glitches alone are {odds}. A detection needs "
            f"{DETECTION_LOG_ODDS:g}. They apply to this one time, and are not a false-alarm rate.",
            table=[
                {"Parameter": name.replace("_", " "), "Prior": text} for name, text in binaries.PRIORS.items()
            ],
        )
    )
    write_page(path, title, " ".join([event.detection_summary, *event.warnings]), sections)


def _build_residual_row(event: Event, name: str) -> dict[str, str]:
    p_value, snr = event.compute_residual_p_value(name), event.compute_glitch_snr(name)
    return {
        "Detector": name,
        "p": f"{p_value:.2g}",
        "Residual": "louder than noise" if p_value < SIGNIFICANCE_LEVEL else "consistent with noise",
        "Glitch removed": f"SNR {snr:.0f}" if snr else "none",
    }


def _build_merger_sections(event: Event) -> list[Section]:
    first = event.detectors[0]
    arrivals = [
        {
            "Detector": name,
            "SNR": f"{event.compute_interval(f'snr_{name}'):.1f}",
            "Merger (GPS)": f"{event.compute_interval(f'time_{name}'):.4f}",
            f"Delay after {first} (ms)": ""
            if name == first
            else f"{event.compute_interval(f'delay_ms_{name}'):.1f}",
        }
        for name in event.detectors
    ]
    return [
        Section(
            "Binary parameters",
            "Medians and 90% intervals, from IMRPhenomXPHM waveforms, which precess and have higher modes. "
            f"The effective sample size is about {event.effective_draws:.0f}.",
            figures.plot_parameters(event),
            [
                {"Parameter": label, "Value": f"{event.compute_interval(name):{spec}}"}
                for name, (label, spec) in PARAMETERS.items()
            ],
        ),
        Section("In each detector", table=arrivals),
    ]
