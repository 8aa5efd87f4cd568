import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from denoise.errors import DenoiseError
from denoise.mergers.io.g2net import find_labelled_samples, find_samples, read_labels

STRAIN = np.random.default_rng(0).standard_normal((3, 4096)) * 1e-21


@given(
    st.dictionaries(st.text("0123456789e", min_size=10, max_size=10), st.integers(0, 1), min_size=1),
    st.sampled_from([",", ";", "\t", ", "]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["{}", '"{}"']),
)
def test_labels_read_the_same_however_they_were_saved(
    tmp_path_factory, labels, separator, newline, bom, cell
):
    path = tmp_path_factory.mktemp("labels") / "labels.csv"
    lines = [separator.join(map(cell.format, row)) for row in [("id", "target"), *labels.items()]]
    path.write_bytes((bom + newline.join([*lines, "", ""])).encode())
    assert read_labels(path).to_dict() == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a UTF-8 table"),
        ("abc,1\n", "columns id,target"),
        ("id,target\nabc,0.5\n", "'abc' is '0.5'"),
        ("id,target\nabc,\n", "'abc' is ''"),
        ("id,target\nabc,1\nabc,0\n", "two different targets"),
    ],
)
def test_bad_labels_are_refused(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(DenoiseError, match=message):
        read_labels(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    "stored", [STRAIN, STRAIN.astype("f4"), STRAIN.astype(">f8"), np.asfortranarray(STRAIN)]
)
def test_any_float_layout_gives_the_same_strain(tmp_path, stored):
    np.save(tmp_path / "abc.npy", stored)
    (tmp_path / "._abc.npy").write_bytes(b"resource fork")
    np.testing.assert_array_equal(
        find_samples(tmp_path).read(["V1", "H1"]), STRAIN[None, [2, 0]].astype("f4")
    )


def test_many_files_of_mixed_layouts_come_in_order(tmp_path):
    for number in range(40):
        np.save(tmp_path / f"{number:02}.npy", ((number + 1) * STRAIN).astype("f8" if number % 3 else ">f8"))
    expected = np.arange(1, 41)[:, None, None] * STRAIN[[2, 0]]
    np.testing.assert_array_equal(find_samples(tmp_path).read(["V1", "H1"]), expected.astype("f4"))


@pytest.mark.parametrize(
    ("stored", "keep", "message"),
    [
        (STRAIN, 50_000, "truncated"),
        (STRAIN, 0, "truncated"),
        (STRAIN.T, None, r"shape \(4096, 3\)"),
        (np.where(np.arange(4096) == 7, np.nan, STRAIN), None, "H1 holds NaN"),
        (STRAIN * [[1], [0], [1]], None, "L1 is constant"),
        (np.array([{}]), None, "not a .npy array"),
    ],
)
def test_a_bad_sample_is_named(tmp_path, stored, keep, message):
    path = tmp_path / "abc.npy"
    np.save(path, stored)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(DenoiseError, match=f"abc.npy.*{message}"):
        find_samples(tmp_path).read()


def test_label_without_file_is_rejected_unless_skip_missing_is_set(tmp_path):
    (tmp_path / "train").mkdir()
    for name in "abc", "unlisted":
        np.save(tmp_path / "train" / name, STRAIN)
    (tmp_path / "training_labels.csv").write_text("id,target\ndef,0\nabc,1\n")
    with pytest.raises(DenoiseError, match=r"train/d/e/f/def.npy.*data.skip_missing=true"):
        find_labelled_samples(tmp_path)
    samples, labels = find_labelled_samples(tmp_path, skip_missing=True)
    assert (samples.ids.tolist(), labels.tolist()) == (["abc"], [1])
