"""Weighting of estimators by Stein's unbiased risk estimate (SURE), and self-training that SURE stops."""

import numpy as np

from denoise.series.cleaning.candidates import CANDIDATES, Weights, apply_candidates, blend_candidates
from denoise.series.cleaning.channel import TrainingSet, train_model
from denoise.series.cleaning.refinement import CorrectionDataModule, FilteredSeries, refine_estimate
from denoise.series.dsp.blending import (
    PROBE_SCALE,
    blend_estimates,
    estimate_passed_noise,
    estimate_sure,
    optimize_blend_weights,
)
from denoise.series.dsp.shrinkage import Shrinkage
from denoise.series.dsp.spectra import NoiseSpectrum
from denoise.series.models.refiner import Refiner

PROBED_SAMPLES = 60_000
"""A shorter series gets up to three probes, to reduce the Monte Carlo error."""
MIN_FILTER_WEIGHT = 0.25
"""A filter with a smaller weight in every band is dropped, to save time."""
STEPS_PER_ROUND = (200, 300, 400, 600)
NOISE_DRAWS_PER_ROUND = 2
MIN_IMPROVEMENT_FRACTION = 0.05
"""Training stops after a round that lowers the error by less than this fraction."""
CLEAR_IMPROVEMENT_FRACTION = 0.3
"""An estimator that lowers the error by more than this fraction is used without blending."""
TRAINING_VIEW_COUNT = 2
NOISE_UNDERESTIMATE_FRACTION = 0.25
"""With signal present, the floor is a lower bound, and the noise may exceed it by this fraction. Without the
correction, SURE would count passed noise as signal and prefer the estimator that removes least."""


class SureEstimator:
    """Monte Carlo SURE for one (samples,) series.

    `inputs` holds the series, followed by its copies with a probe added. An estimate has the shape (inputs,
    samples): an estimator's output for each of them.
    """

    def __init__(self, values: np.ndarray, noise: NoiseSpectrum, seed: int) -> None:
        self.values, self.noise, self.rng = values, noise, np.random.default_rng(seed)
        self.shrinkage = Shrinkage(noise)
        count = int(np.clip(PROBED_SAMPLES // values.size, 1, 3))
        self.probes = np.array([noise.generate_noise(self.rng, values.size) for _ in range(count)])
        self.inputs = [values, *(values + PROBE_SCALE * self.probes)]

    def optimize_filter_weights(self) -> tuple[Weights, np.ndarray]:
        """Return the weights of the classical filters that minimize SURE, and the blended estimate."""
        estimates = np.stack(
            [apply_candidates(CANDIDATES, values, self.shrinkage) for values in self.inputs], 1
        )
        is_used = self.optimize_blend(estimates)[0].max(axis=1) >= MIN_FILTER_WEIGHT
        rows, blended = self.optimize_blend(estimates[is_used])
        return dict(zip(np.array(list(CANDIDATES))[is_used].tolist(), rows.tolist(), strict=True)), blended

    def optimize_blend(self, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the optimal (estimators, bands) weights for (estimators, inputs, samples), and the blend."""
        by_input = estimates.swapaxes(0, 1)
        weights = optimize_blend_weights(self.values, by_input[0], self.probes, by_input[1:])
        return weights, np.array([blend_estimates(copy, weights) for copy in by_input])

    def estimate_error(self, estimate: np.ndarray) -> float:
        """Return the MSE of `estimate`, assuming that the estimator is near optimal."""
        return max(0.0, estimate_passed_noise(estimate[0], self.probes, estimate[1:]))

    def self_train(
        self, filters: Weights, filtered: np.ndarray, best: np.ndarray, data: TrainingSet
    ) -> tuple[Refiner, np.ndarray]:
        """Train a refiner of the classical filters.

        Args:
            filters: The filters' weights.
            filtered: The filters' estimate.
            best: The best estimate so far, which is the first round's target.

        Returns:
            The refiner and its estimate.
        """

        def apply_filters(values: np.ndarray) -> FilteredSeries:
            return FilteredSeries(
                values, blend_candidates(filters, values, self.shrinkage), self.noise.deviation
            )

        refiner, target, latest = Refiner(), best[0], best
        series = [
            FilteredSeries(*pair, self.noise.deviation) for pair in zip(self.inputs, filtered, strict=True)
        ]
        for round_index, steps in enumerate(STEPS_PER_ROUND):
            examples = [
                apply_filters(target + self.noise.generate_noise(self.rng, target.size))
                for _ in range(NOISE_DRAWS_PER_ROUND)
            ]
            batches = CorrectionDataModule(
                examples,
                target,
                int(np.ceil(data.effort * steps)),
                data.seed * len(STEPS_PER_ROUND) + round_index,
            )
            train_model(refiner, batches, data, epochs=1, validate=False)
            refined = np.array(
                [
                    refine_estimate(refiner, filtered_series, view_count=TRAINING_VIEW_COUNT)
                    for filtered_series in series
                ]
            )
            previous, latest = (
                latest,
                refined
                if self.is_clearly_better(refined, best)
                else self.optimize_blend(np.array([refined, best]))[1],
            )
            has_stalled = self._estimate_risk(previous) - self._estimate_risk(
                latest
            ) <= MIN_IMPROVEMENT_FRACTION * self.estimate_error(latest)
            # The first round starts from random weights, so it never stops the training.
            if (round_index and has_stalled) or round_index == len(STEPS_PER_ROUND) - 1:
                break
            # A second pass at half the noise removes residual noise that would be learned as signal.
            target = refine_estimate(
                refiner, apply_filters((latest[0] + self.values) / 2), view_count=TRAINING_VIEW_COUNT
            )
        return refiner, refined

    def is_clearly_better(self, estimate: np.ndarray, other: np.ndarray) -> bool:
        """Return whether `estimate` is so much better than `other` that noisy blend weights would harm it."""
        return self._estimate_risk(other) - self._estimate_risk(
            estimate
        ) > CLEAR_IMPROVEMENT_FRACTION * self.estimate_error(estimate)

    def _estimate_risk(self, estimate: np.ndarray) -> float:
        stein = estimate_sure(self.values, estimate[0], self.probes, estimate[1:])
        return stein + 2 * NOISE_UNDERESTIMATE_FRACTION * self.estimate_error(estimate)
