import pickle

import numpy as np
import pytest
from configs import create_stage

from denoise.errors import DenoiseError
from denoise.mergers.physics.conversions import compute_chirp_mass
from denoise.mergers.sim.populations import POPULATIONS, get_population
from denoise.mergers.sim.waveforms import draw_bank_binaries


def test_named_populations_are_reproducible():
    drawn = {name: draw_bank_binaries(name, "IMRPhenomXPHM", 3, 0)[-1] for name in ("g2net", "paper", "wide")}
    values = {name: [round(binary[key], 4) for key in ("mass1", "spin2z")] for name, binary in drawn.items()}
    assert values == {"g2net": [25.2856, 0.1139], "paper": [51.0759, 0.9544], "wide": [7.8271, 0.065]}


def test_custom_population_respects_its_ranges_and_inherits_other_settings():
    settings = {"base": "wide", "chirp_mass": [5, 9], "mass_ratio": [0.5, 0.6], "spin": [0.2, 0.3]}
    population, rng = pickle.loads(pickle.dumps(get_population(settings))), np.random.default_rng(0)
    primary, secondary = np.transpose([population.draw_masses(rng) for _ in range(500)])
    spins = np.linalg.norm([population.draw_spin(rng) for _ in range(500)], axis=1)
    for values, key in [
        (compute_chirp_mass(primary, secondary), "chirp_mass"),
        (secondary / primary, "mass_ratio"),
        (spins, "spin"),
    ]:
        assert [values.min(), values.max()] == pytest.approx(settings[key], rel=0.02)
    assert population.median_snr == POPULATIONS["wide"].median_snr
    paper_settings = {"masses": [10, 80], "spin": [0, 0.998], "aligned": True}
    assert draw_bank_binaries(paper_settings, "IMRPhenomXPHM", 9, 0) == draw_bank_binaries(
        "paper", "IMRPhenomXPHM", 9, 0
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("narrow", "no population 'narrow'"),
        ([7, 50], "no population"),
        ({"base": "narrow"}, "no population 'narrow'"),
        ({"mass": [7, 50]}, "no setting `mass`"),
        ({"masses": [50, 7]}, r"must be \[low, high\]"),
        ({"masses": "7:50"}, r"must be \[low, high\]"),
        ({"masses": [7, 50], "chirp_mass": [7, 9]}, "either"),
        ({"mass_ratio": [0.5, 1]}, "needs `chirp_mass`"),
        ({"merger_times": [0.5, 1.5]}, "within 1.3 to 1.95"),
        ({"median_snr": 0}, "above 0"),
        ({"snr_detectors": ["K1"]}, "distinct ones of"),
    ],
)
def test_invalid_population_settings_are_rejected(settings, message):
    with pytest.raises(DenoiseError, match=message):
        get_population(settings)


@pytest.mark.parametrize(
    ("population", "window"),
    [
        ("g2net", (1.47, 1.83)),
        ("paper", (1.42, 1.98)),
        ("wide", (1.27, 1.83)),
        ("{masses:[7,50],merger_times:[1.3,1.3]}", (1.21, 1.33)),
    ],
)
def test_search_window_contains_every_training_merger(population, window):
    run = create_stage("coherent", f"data.population={population}")
    batch = run.data.load_training_batch(0)
    times = batch["merger_time"][batch["label"] == 1]
    assert run.model.window == window
    assert window[0] < times.min() <= times.max() < window[1]
