import gwframe
import h5py
import numpy as np
import pytest
from gwpy.timeseries import StateVector

from denoise.mergers.io.catalogue import find_strain
from denoise.mergers.io.strain import CBC_CAT1, CBC_CAT2, DATA, NO_CBC_INJECTION
from experiments.simulated_strain import save_gwosc

GPS, RATE, SECONDS = 968654544, 1024, 8
STRAIN = 1e-21 * np.random.default_rng(0).standard_normal(SECONDS * RATE)
S6_QUALITY = ["DATA", *(f"CBC{mass}_CAT{number}" for mass in ("HIGH", "LOW") for number in range(1, 5))]
S6_INJECTIONS = ["HW", "HW_CBC", "HW_BURST", "HW_CW", "HW_STOCH"]
O1_INJECTIONS = [f"NO_{kind}_HW_INJ" for kind in ("CBC", "BURST", "DETCHAR", "CW", "STOCH")]


def pack_bits(names, toggled, default):
    """Return a mask in which each bit is `default`, except in the seconds that `toggled` lists for it."""
    bits = [np.isin(np.arange(SECONDS), toggled.get(name, [])) != default for name in names]
    return (2 ** np.arange(len(names)) @ bits).astype("u4")


def write_files(directory, file_format, **masks):
    """Write the strain, and `masks` of (bit names, values) for `DQ` and `Inj`."""
    if file_format == "gwf":
        frame = gwframe.Frame(GPS, SECONDS)
        frame.add_channel("H1:LOSC-STRAIN", STRAIN, RATE)
        for kind, (names, values) in masks.items():
            unit = " ".join(f"{position}:{name}" for position, name in enumerate(names))
            frame.add_channel(f"H1:LOSC-{kind.upper()}MASK", values, 1, unit)
        frame.write(directory / "a.gwf")
        return
    path = save_gwosc(directory / "a.hdf5", "H1", STRAIN, RATE, GPS)
    for kind, (names, values) in masks.items():
        if file_format == "gwpy":
            vector = StateVector(values, bits=names, t0=GPS, dt=1, name=f"H1:{kind.upper()}MASK")
            vector.write(directory / f"{kind}.hdf5")
            continue
        with h5py.File(path, "a") as file:
            group = file.require_group("quality/simple" if kind == "DQ" else "quality/injections")
            group[f"{kind}mask"], group[f"{kind}Shortnames"] = values, np.array(names, "S")


@pytest.mark.parametrize("file_format", ["gwosc", "gwf", "gwpy"])
def test_the_bits_of_s5_and_s6_are_read_by_name(tmp_path, file_format):
    vetoes = {"CBCHIGH_CAT1": [1], "CBCLOW_CAT1": [2], "CBCLOW_CAT2": [3], "CBCHIGH_CAT4": [4], "DATA": [7]}
    injected = {"HW": [0, 2, 3, 5], "HW_CBC": [2], "HW_BURST": [3], "HW_CW": [5, 6]}
    write_files(
        tmp_path,
        file_format,
        DQ=(S6_QUALITY, pack_bits(S6_QUALITY, vetoes, True)),
        Inj=(S6_INJECTIONS, pack_bits(S6_INJECTIONS, injected, False)),
    )
    index = find_strain(tmp_path)
    strain = index.read("H1", GPS, GPS + SECONDS)
    assert np.flatnonzero(strain.injected()).tolist() == [0, 2, 3]
    assert np.flatnonzero(strain.injected(NO_CBC_INJECTION)).tolist() == [2]
    assert np.flatnonzero(~strain.passes_quality(CBC_CAT2)).tolist() == [3]
    assert list(index.spans("H1", DATA | CBC_CAT1)) == [(GPS, GPS + 1), (GPS + 3, GPS + 7)]


@pytest.mark.parametrize("names", [O1_INJECTIONS, O1_INJECTIONS[::-1], O1_INJECTIONS[:1]])
def test_later_names_in_any_order_and_number(tmp_path, names):
    mask = pack_bits(names, {"NO_CBC_HW_INJ": [4], "NO_CW_HW_INJ": range(SECONDS)}, True)
    write_files(tmp_path, "gwosc", Inj=(names, mask))
    assert np.flatnonzero(find_strain(tmp_path).read("H1", GPS, GPS + SECONDS).injected()).tolist() == [4]
