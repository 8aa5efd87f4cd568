"""The default method: model the noise, fit periodic components, and blend networks and filters."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from denoise.registry import Spec, build_if_spec, register
from denoise.series.cleaning.candidates import (
    STATIONARY_WEIGHTS,
    Weights,
    blend_candidates,
    extract_outliers,
    has_transients,
)
from denoise.series.cleaning.channel import ChannelCleaner, MethodSummary, TrainingSet
from denoise.series.cleaning.diagnostics import CleaningDiagnostics, find_kept_background
from denoise.series.cleaning.noise_model import NoiseModel, add_noise_psd, find_noise_components
from denoise.series.cleaning.pretrained import SignalEstimate, apply_shrinker
from denoise.series.cleaning.refinement import FilteredSeries, refine_estimate
from denoise.series.cleaning.sure import SureEstimator
from denoise.series.dsp.blending import BAND_CENTERS, blend_estimates
from denoise.series.dsp.cycles import fit_periodic_components
from denoise.series.dsp.folding import MIN_PROMINENCE, PeriodicComponent
from denoise.series.dsp.lines import find_lines
from denoise.series.dsp.shrinkage import Shrinkage
from denoise.series.dsp.spectra import NoiseSpectrum, alias_frequency, compute_periodogram
from denoise.series.models.refiner import Refiner

MIN_NOISE_FRACTION = 1e-10
"""Noise below this fraction of the series' variance is not removed."""
MIN_SAMPLES = 8
"""A shorter segment is returned unchanged."""
MIN_BLEND_SAMPLES = 256
MIN_SURE_SAMPLES = 40_000
"""With fewer samples, SURE is too noisy to weight the networks or to stop their training."""
MAX_SURE_SAMPLES = 150_000
FILTERS, PRETRAINED, REFINER = range(3)
"""The rows of the blend weights."""
MIN_NETWORK_WEIGHT = 0.15
"""A network with a smaller weight in every band is not run."""


@register("blend_channel")
class BlendChannel(ChannelCleaner):
    """The fitted model of `auto` or `classical` for one channel.

    Args:
        summary: The fields of a `MethodSummary`.
        scale: The unit of `noise`, in the channel's unit.
        noise: The fields of a `NoiseModel`.
        filters: The relative weights of the classical filters.
        shares: The (3, bands) weights of the filters, the pretrained network and the refiner.
        error_share: The remaining MSE over the noise variance. If None, the network predicts it.
        period: The signal's period in samples, if it was given.
        refiner: The self-trained network, if it is used.
    """

    context = 16_384

    def __init__(
        self,
        summary: dict[str, Any],
        scale: float,
        noise: dict[str, Any],
        filters: Weights,
        shares: Sequence[Sequence[float]],
        error_share: float | None = None,
        period: float | None = None,
        refiner: Refiner | Spec | None = None,
    ) -> None:
        super().__init__()
        self.summary, self.noise, self.scale = MethodSummary(**summary), NoiseModel.from_dict(noise), scale
        self.filters, self.shares = filters, np.array(shares)
        self.error_share, self.period = error_share, period
        self.refiner: Refiner | None = build_if_spec(refiner)

    def clean(self, values: np.ndarray, start: int) -> np.ndarray:
        return self.clean_and_assess(values, start)[0]

    def clean_and_assess(
        self, values: np.ndarray, start: int
    ) -> tuple[np.ndarray, CleaningDiagnostics | None]:
        if values.size < MIN_SAMPLES:
            return values.copy(), None
        noisy = (values - values.mean()) / self.scale
        decomposition = self.noise.subtract_components(noisy)
        noise, levels = self.noise.adapt_to(decomposition.residual)
        variance = noise.spectrum.compute_variance(values.size)
        estimate = (
            self._estimate_signal(decomposition.residual, noise, start)
            if variance > MIN_NOISE_FRACTION
            else SignalEstimate(decomposition.residual, variance)
        )
        spike_density = float(np.sum(decomposition.kept_spikes.shapes.sum(axis=1) ** 2)) / values.size
        diagnostics = CleaningDiagnostics(
            values.size,
            noise.spectrum,
            variance + float(np.var(noisy - decomposition.residual)),
            estimate.error + decomposition.estimate_fit_error(noise.spectrum),
            decomposition.removed_lines,
            decomposition.removed_spikes,
            find_lines(decomposition.residual),
            len(decomposition.kept_spikes.starts),
            find_kept_background(levels, noise.spectrum, spike_density) if levels else None,
        )
        return values + self.scale * (estimate.values - noisy), diagnostics.rescale(self.scale)

    def _estimate_signal(self, values: np.ndarray, noise: NoiseModel, start: int) -> SignalEstimate:
        spectrum, shrinkage = noise.spectrum, Shrinkage(noise.spectrum, start)
        periodic, components = fit_periodic_components(values, self.period)
        if not _exceeds_noise(periodic, components, spectrum):
            periodic, components = np.zeros(values.size), []
        residual, variance = values - periodic, spectrum.compute_variance(values.size)
        lines = [
            component.frequency * number
            for component in components
            for number in range(1, component.harmonics + 3)
        ]
        # Two parameters per harmonic.
        fitting_error = 2 * float(spectrum(np.array(lines)).sum()) / values.size
        if _is_stationary(residual, spectrum):
            stationary = blend_candidates(STATIONARY_WEIGHTS, residual, shrinkage)
            return SignalEstimate(
                periodic + stationary,
                fitting_error + min(stationary.var(), variance) / 2 + variance / values.size,
            )

        estimates = np.zeros((3, values.size))
        error = variance
        if self.shares[FILTERS].any() or self.refiner:
            estimates[FILTERS] = blend_candidates(self.filters, residual, shrinkage)
        if self.shares[PRETRAINED].any():
            view_count = 1 if components or values.size >= MIN_SURE_SAMPLES else 2
            estimates[PRETRAINED], error = apply_shrinker(
                residual, spectrum, noise.doubt, self.device, view_count
            )
            if components and self.error_share is None:
                # For irregular cycles, the network without the fit is as good, with independent errors.
                direct = apply_shrinker(values, spectrum, noise.doubt, self.device)
                weight = (error + fitting_error) / (error + fitting_error + direct.error)
                estimates[PRETRAINED] += weight * (direct.values - periodic - estimates[PRETRAINED])
                error += weight * (direct.error - error)
        if self.refiner:
            series = FilteredSeries(residual, estimates[FILTERS], spectrum.deviation)
            estimates[REFINER] = refine_estimate(self.refiner, series, start)
        estimate = blend_estimates(estimates, self.shares)
        if self.error_share is not None:
            estimate += extract_outliers(residual - estimate, shrinkage)
            error = self.error_share * variance
        return SignalEstimate(periodic + estimate, error + fitting_error)


@dataclass(frozen=True)
class _BlendPlan:
    """The arguments of a `BlendChannel` that depend on the series."""

    method: str
    reason: str
    shares: np.ndarray
    filters: Weights = field(default_factory=lambda: {"sym4 wiener": [1.0] * BAND_CENTERS.size})
    error_share: float | None = None
    refiner: Refiner | None = None


def learn_classical(data: TrainingSet) -> BlendChannel:
    """Fit a blend of the classical filters to `data`."""
    reason = "The series is too short to estimate filter weights, so wavelet shrinkage is used."
    return _learn_blend(
        data,
        _BlendPlan("classical", reason, _make_one_hot_weights(FILTERS), error_share=0.5),
        with_networks=False,
    )


def learn_auto(data: TrainingSet) -> BlendChannel:
    """Fit a blend of the classical filters and both networks to `data`."""
    plan = _BlendPlan(
        "auto", "A pretrained network separates it from the signal.", _make_one_hot_weights(PRETRAINED)
    )
    return _learn_blend(data, plan, with_networks=True)


def _learn_blend(data: TrainingSet, default_plan: _BlendPlan, *, with_networks: bool) -> BlendChannel:
    scale, data = data.standardize()
    noise = find_noise_components(data)
    subtracted = [noise.subtract_components(values).residual for values in data.segments]
    periodic_fits = [fit_periodic_components(values, data.period) for values in subtracted]
    residuals = [values - periodic for values, (periodic, _) in zip(subtracted, periodic_fits, strict=True)]
    components = periodic_fits[0][1]
    noise = add_noise_psd(noise, data, subtracted, residuals if components else [])
    current_psd = noise.adapt_to(subtracted[0])[0].spectrum
    if not _exceeds_noise(periodic_fits[0][0], components, current_psd):
        residuals, components = subtracted, []
    residual = np.concatenate(residuals)[:MAX_SURE_SAMPLES]

    if (variance := current_psd.compute_variance(residual.size)) <= MIN_NOISE_FRACTION:
        plan = _BlendPlan(
            "none", "No noise floor could be measured, so none was removed.", _make_one_hot_weights(FILTERS)
        )
    elif _is_stationary(residual, current_psd):
        plan = replace(default_plan, reason="No transient exceeds the noise, so a Wiener filter is used.")
    elif residual.size < (MIN_SURE_SAMPLES if with_networks else MIN_BLEND_SAMPLES):
        plan = default_plan
    else:
        sure = SureEstimator(residual, current_psd, data.seed)
        filters, best = sure.optimize_filter_weights()
        plan = replace(
            default_plan, filters=filters, reason="Classical filters are blended by their estimated error."
        )
        if with_networks:
            plan, best = _add_networks(plan, sure, best, noise.doubt, data)
        plan = replace(plan, error_share=sure.estimate_error(best) / variance)
    summary = MethodSummary(
        plan.method, f"{_describe_noise_source(data)} {plan.reason}", *_split_periods_and_tones(components)
    )
    return BlendChannel(
        asdict(summary),
        scale,
        asdict(noise),
        plan.filters,
        plan.shares.tolist(),
        plan.error_share,
        data.period,
        plan.refiner,
    )


def _add_networks(
    plan: _BlendPlan, sure: SureEstimator, filtered: np.ndarray, psd_uncertainty: float, data: TrainingSet
) -> tuple[_BlendPlan, np.ndarray]:
    """Return `plan` with the networks that lower the estimated error, and its estimates."""
    pretrained = np.array(
        [apply_shrinker(values, sure.noise, psd_uncertainty, data.device).values for values in sure.inputs]
    )
    untrained = sure.optimize_blend(np.array([filtered, pretrained]))[1]
    refiner, refined = sure.self_train(plan.filters, filtered, untrained, data)
    if sure.is_clearly_better(refined, untrained):
        reason = "A network trained on this series refines a blend of classical filters."
        return replace(plan, reason=reason, shares=_make_one_hot_weights(REFINER), refiner=refiner), refined
    estimates = np.array([filtered, pretrained, refined])
    is_used = sure.optimize_blend(estimates)[0].max(axis=1) >= (0, MIN_NETWORK_WEIGHT, MIN_NETWORK_WEIGHT)
    weights = np.zeros((3, BAND_CENTERS.size))
    weights[is_used], best = sure.optimize_blend(estimates[is_used])
    means = weights.mean(axis=1)
    reason = (
        f"By their estimated errors, classical filters get {means[FILTERS]:.0%} of the weight, a pretrained "
        f"network {means[PRETRAINED]:.0%}, and one trained on this series {means[REFINER]:.0%}."
    )
    return replace(plan, reason=reason, shares=weights, refiner=refiner if is_used[REFINER] else None), best


def _is_stationary(residual: np.ndarray, noise: NoiseSpectrum) -> bool:
    """Compare transients with the median PSD, because a spectral peak may dominate the noise variance."""
    median_density = float(np.median(noise(np.linspace(0.01, 0.5, 50))))
    return residual.size >= MIN_BLEND_SAMPLES and not has_transients(
        residual, Shrinkage(noise), median_density
    )


def _make_one_hot_weights(estimator: int) -> np.ndarray:
    return np.outer(np.eye(3)[estimator], np.ones(BAND_CENTERS.size))


def _exceeds_noise(
    periodic: np.ndarray, components: Sequence[PeriodicComponent], noise: NoiseSpectrum
) -> bool:
    """In a short series, a narrow noise peak such as the microseism can be detected as a tone."""
    power = compute_periodogram(periodic, taper=0)
    return bool(components) and power.max() > MIN_PROMINENCE * noise(np.array(power.argmax() / periodic.size))


def _describe_noise_source(data: TrainingSet) -> str:
    if data.remove.background:
        return "The noise is the stationary background of the series."
    return (
        "The noise is that of the sample." if data.noise_reference else "The noise is the sensor's own floor."
    )


def _split_periods_and_tones(components: Sequence[PeriodicComponent]) -> tuple[list[float], list[float]]:
    """Return the cycles' periods and the tones' frequencies, aliased to below the Nyquist frequency."""
    tones = [
        float(alias_frequency(component.frequency))
        for component in components
        if component.harmonics == 1 or component.frequency > 0.5
    ]
    return [
        1 / component.frequency
        for component in components
        if component.harmonics > 1 and component.frequency <= 0.5
    ], tones
