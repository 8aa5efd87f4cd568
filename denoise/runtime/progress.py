"""The progress bar of any slow loop."""

from collections.abc import Iterable

from tqdm import tqdm


def show_progress[T](items: Iterable[T], label: str, count: int | None = None) -> Iterable[T]:
    """Wrap `items` in a progress bar. It appears after two seconds, and only in a terminal."""
    return tqdm(items, label, count, leave=False, delay=2, disable=None)
