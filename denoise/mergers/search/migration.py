"""Migration of the search metadata in format 1 checkpoints."""

from denoise.training.model import Model

FORMAT_1_SCAN_MARKER = "glitches are added"
"""Text in the `data` provenance of format 1 checkpoints that were trained for real strain. They store no
other record of it. This is a constant of the stored format, independent of present descriptions."""


def migrate_scan_window(model: Model) -> None:
    """Set `model.provenance["scan_window"]` in place, if a format 1 checkpoint implies it."""
    if FORMAT_1_SCAN_MARKER in model.provenance.get("data", "") and hasattr(model, "window"):
        model.provenance.setdefault("scan_window", model.window)
