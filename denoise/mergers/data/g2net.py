"""A labelled G2Net directory as a source of samples, split by id."""

import hashlib
import zlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from denoise.data.base import SPLITS, Batch, Split
from denoise.errors import DenoiseError
from denoise.mergers.constants import G2NET_RATE_HZ
from denoise.mergers.dsp.spectrum import estimate_mean_asd
from denoise.mergers.io.g2net import LABELS_NAME, Samples, find_labelled_samples
from denoise.runtime.cache import build_once, get_cache_entry
from denoise.runtime.progress import show_progress

SPLIT_EDGES = (0.8, 0.9)
MAX_PSD_SAMPLE_COUNT = 4096
FILES_PER_BATCH = 128


def hash_ids(ids: np.ndarray) -> np.ndarray:
    """Return two independent uniform values in [0, 1) for each of `ids`, shape (n, 2). They depend only on
    the id.
    """
    hashes = b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in ids.tolist())
    return np.frombuffer(hashes, "<u4").reshape(-1, 2) / 2**32


class G2NetDataset:
    """Reads files on demand. An id's split does not depend on the seed, on `fraction` or on other files.

    Args:
        root: Directory with `training_labels.csv` and `train/`.
        fraction: Fraction of the ids to use, above 0 and at most 1.
        skip_missing: Whether to ignore labels that have no file.
    """

    fixed = True

    def __init__(self, root: Path, fraction: float, skip_missing: bool) -> None:
        if not 0 < fraction <= 1:
            raise DenoiseError(f"`data.fraction` is {fraction}; it must be above 0 and at most 1.")
        self.root = root
        samples, labels = find_labelled_samples(root, skip_missing)
        split_hashes, fraction_hashes = hash_ids(samples.ids).T
        self.samples: dict[Split, Samples] = {}
        self.labels: dict[Split, np.ndarray] = {}
        for split_index, split in enumerate(SPLITS):
            mask = (np.digitize(split_hashes, SPLIT_EDGES) == split_index) & (fraction_hashes < fraction)
            self.samples[split], self.labels[split] = samples[mask], labels[mask]
            if len(np.unique(labels[mask])) < 2:
                raise DenoiseError(
                    f"The {split} split of {root / LABELS_NAME} has {labels[mask].sum()} signals among "
                    f"{mask.sum()} samples, and needs both classes. Add samples or raise `data.fraction`."
                )
        self.negatives = {split: self.samples[split][self.labels[split] == 0] for split in SPLITS}

    def size(self, split: Split) -> int:
        return len(self.samples[split])

    def load(
        self, split: Split, indices: np.ndarray, detectors: Sequence[str], rng: np.random.Generator
    ) -> Batch:
        """Return `strain` (n, detectors, 4096) and `label` (n,) of the samples at `indices` in `split`."""
        return {
            "strain": torch.from_numpy(self.samples[split][indices].read(detectors)),
            "label": torch.from_numpy(self.labels[split][indices]).float(),
        }

    def draw_noise(
        self, split: Split, count: int, detectors: Sequence[str], rng: np.random.Generator
    ) -> Tensor:
        """Return the strain (`count`, detectors, 4096) of random negatives of `split`."""
        negatives = self.negatives[split]
        return torch.from_numpy(negatives[rng.integers(len(negatives), size=count)].read(detectors))

    @cached_property
    def asd(self) -> Tensor:
        """The ASDs (3, 2049) in 1/√Hz, estimated from training negatives only."""
        negatives = self.negatives["train"][:MAX_PSD_SAMPLE_COUNT]
        starts = range(0, len(negatives), FILES_PER_BATCH)
        return estimate_mean_asd(
            (torch.from_numpy(negatives[i : i + FILES_PER_BATCH].read()) for i in starts), G2NET_RATE_HZ
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids, labels and strain. Computing it reads and validates each file once."""
        listing, signatures = hashlib.sha256(), hashlib.sha256(bytes(self.root.resolve()))
        for split in SPLITS:
            listing.update(
                "\n".join(self.samples[split].ids.tolist()).encode() + self.labels[split].tobytes()
            )
            for path in self.samples[split].list_paths():
                signatures.update(_get_file_signature(Path(path)))

        def write_fingerprint(path: Path) -> None:
            checksum = 0
            for split, samples in self.samples.items():
                for i in show_progress(range(0, len(samples), FILES_PER_BATCH), f"Checking {split}"):
                    checksum = zlib.crc32(samples[i : i + FILES_PER_BATCH].read().data, checksum)
            path.write_text(f"{listing.hexdigest()[:12]}{checksum:08x}")

        entry = get_cache_entry("g2net", [listing.hexdigest(), signatures.hexdigest()])
        return build_once(entry / "fingerprint", write_fingerprint).read_text()

    def describe(self) -> str:
        counts = ", ".join(f"{self.size(split):,} {split}" for split in SPLITS)
        return f"Data read from files in {self.root}: {counts} samples."

    def describe_noise(self) -> str:
        return f"noise read from the negatives in {self.root}"


def _get_file_signature(path: Path) -> bytes:
    if not path.exists():  # a broken link, which reading will report
        return b""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns};".encode()
