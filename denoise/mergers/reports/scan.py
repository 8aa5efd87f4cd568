"""The report of a scan."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from denoise.mergers.constants import WINDOW_SECONDS
from denoise.mergers.reports import scan_figures
from denoise.mergers.search.injections import APPROXIMANT, DAYS_PER_MONTH
from denoise.mergers.search.result import ScanResult, format_rate
from denoise.training.reports.page import Section, write_page

MAX_TRIGGER_FIGURES, MAX_TABLE_ROWS = 5, 50


def write_report(path: Path, result: ScanResult) -> None:
    """Write the HTML report of `result` to `path`."""
    write_page(path, f"Scan from GPS {result.origin}", result.headline, list(_build_sections(result)))


def _build_sections(result: ScanResult) -> Iterator[Section]:
    if result.notes:
        yield Section("Notes", table=[{"": note} for note in result.notes])
    yield _build_trigger_table(result)
    figure_count = min(MAX_TRIGGER_FIGURES, max(1, result.confident), len(result.recoveries))
    if len(result.background):
        text = (
            "The curve ends at the loudest trigger of the slides. Confident events are removed from the "
            "background of weaker ones."
        )
        yield Section("Triggers against the background", text, scan_figures.plot_background(result))
    yield Section("Score over time", figure=scan_figures.plot_timeline(result, figure_count))
    yield from (_build_trigger_section(result, rank) for rank in range(figure_count))
    if result.injections is not None:
        yield _build_sensitivity_section(result)
    text = "The median and the 90% range of the ASDs that whitened the data."
    yield Section("Noise spectra", text, scan_figures.plot_spectra(result.spectra))
    yield from _build_provenance_sections(result)


def _build_trigger_table(result: ScanResult) -> Section:
    rows = [
        {
            "Rank": rank,
            "GPS": f"{trigger.gps_time:.3f}",
            "UTC": trigger.utc[:19].replace("T", " "),
            "Score": f"{trigger.score:.1f}",
            "False alarms a day": format_rate(trigger.false_alarms_per_day, trigger.upper_bound),
            "SNR (H1, L1)": f"{trigger.snr:.1f} ({trigger.snr_H1:.1f}, {trigger.snr_L1:.1f})",
            "Chirp mass": f"{trigger.chirp_mass:.1f}",
            "Delay (ms)": f"{trigger.delay_ms:.1f}",
            "Flags": trigger.flags.replace(";", ", "),
        }
        for rank, trigger in enumerate(result.triggers[:MAX_TABLE_ROWS].itertuples(), 1)
    ]
    text = (
        f"Confident: {result.confident:,} of {len(result.triggers):,}. The score is the log-odds of a merger "
        "against noise and glitches, at equal prior odds. Judge a trigger by its false-alarm rate "
        "and its flags; “under” means that no time slide was louder."
    )
    return Section("Triggers", text, table=rows)


def plot_ranked_trigger(result: ScanResult, rank: int) -> Figure:
    """Plot the data of the trigger at the zero-based `rank`, with its waveform if it is confident."""
    (start, data, signal), time = result.recoveries[rank], result.triggers["gps_time"][rank]
    gates = [gate._replace(time=result.origin + gate.time - time) for gate in result.gates]
    nearby_gates = [gate for gate in gates if abs(gate.time) < WINDOW_SECONDS]
    shown_signal = signal if rank < result.confident else None
    return scan_figures.plot_trigger(
        result.detectors[: len(data)], time - start, data, shown_signal, nearby_gates
    )


def _build_trigger_section(result: ScanResult, rank: int) -> Section:
    trigger = result.triggers.iloc[rank]
    if rank < result.confident:
        text = "The waveform assumes that this is a merger."
    else:
        text = "This trigger is not significant, so no waveform is drawn."
    if trigger["flags"]:
        text += f" It is flagged {trigger['flags'].replace(';', ', ')}."
    if "near_gate" in trigger["flags"]:
        text += " Gated time is shaded."
    return Section(
        f"Trigger {rank + 1}, at GPS {trigger['gps_time']:.3f}", text, plot_ranked_trigger(result, rank)
    )


def _build_sensitivity_section(result: ScanResult) -> Section:
    injections, sensitivity = result.injections, result.sensitivity
    assert injections is not None
    assert sensitivity is not None
    if sensitivity.empty:
        return Section("Sensitivity", "There are too few time slides to set a threshold.")
    rows = [
        {
            "False alarms a month": f"{per_day * DAYS_PER_MONTH:,g}",
            "Score": f"{score:.1f}",
            "Found": f"{found:,}",
            "Sensitive distance (Mpc)": f"{distance:,.0f} ± {error:,.0f}",
        }
        for per_day, score, found, distance, error in sensitivity.itertuples(index=False)
    ]
    text = (
        f"From {len(injections):,} simulated mergers ({APPROXIMANT}) in copies of this data. They were drawn "
        "near the threshold, and are reweighted to a population that is uniform in volume."
    )
    return Section("Sensitivity", text, scan_figures.plot_sensitivity(injections, sensitivity), rows)


def _build_provenance_sections(result: ScanResult) -> Iterator[Section]:
    spans = [{"From GPS": f"{start:.2f}", "To GPS": f"{end:.2f}"} for start, end in result.analysed]
    yield _build_truncated_table("Time analysed", "Where H1 and L1 both had valid data.", spans)
    if result.gates:
        rows = [
            {
                "Detector": gate.detector,
                "GPS": f"{result.origin + gate.time:.3f}",
                "Seconds": f"{gate.seconds:.3f}",
                "SNR": f"{gate.snr:.0f}",
            }
            for gate in sorted(result.gates, key=lambda gate: -gate.snr)
        ]
        yield _build_truncated_table("Gated glitches", "The loudest come first.", rows)
    inputs = [
        {
            "Input": segment.source,
            "Detector": segment.detector,
            "From GPS": f"{segment.start:.2f}",
            "To GPS": f"{segment.end:.2f}",
            "Hz": segment.rate,
        }
        for segment in sorted(result.inputs, key=lambda segment: (segment.start, segment.detector))
    ]
    yield Section("Inputs", table=inputs)
    yield Section(
        "Model and settings", table=[{"Setting": k, "Value": v} for k, v in result.settings.items()]
    )


def _build_truncated_table(title: str, text: str, rows: Sequence[Mapping[str, object]]) -> Section:
    if len(rows) > MAX_TABLE_ROWS:
        text += f" These are {MAX_TABLE_ROWS} of {len(rows):,}."
    return Section(title, text, table=rows[:MAX_TABLE_ROWS])
