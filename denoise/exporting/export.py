"""Exporting a checkpoint, and verifying the exported file against the original model."""

import io
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from denoise import checkpoint
from denoise.errors import DenoiseError
from denoise.exporting.complex_operators import DECOMPOSITIONS
from denoise.exporting.pipelines import Pipeline, create_pipeline
from denoise.runtime.devices import use_seed
from denoise.runtime.extras import import_extra
from denoise.runtime.files import atomic_path, check_destinations
from denoise.runtime.log_levels import use_log_level

EXAMPLE_BATCH_SIZE = 3
"""Above 1, which `torch.export` would take for a constant."""
VERIFICATION_BATCHES = ((1, 0.0), (2, 30.0), (17, 6.0))
"""Batch size, and the peak of a pulse that is added to unit noise. None is the traced example's."""
MAX_RELATIVE_ERROR = 1e-3
"""Relative to the largest output, or to 1 if that is smaller. float32 rounding gives about 1e-6."""
Runner = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class ExportResult:
    path: Path
    description: str
    """How to prepare the input, and what the output holds."""
    relative_error: float
    """The largest difference from the original model in verification, as in `MAX_RELATIVE_ERROR`."""

    @property
    def summary(self) -> str:
        agreement = f"On new inputs, it agrees with the original to {self.relative_error:.1e}."
        return f"Wrote {self.path}. {agreement}\n{self.description}"


def export(checkpoint_path: str | Path, output: str | Path) -> ExportResult:
    """Write a model as a file with a dynamic batch size, after verifying it against the original.

    Args:
        checkpoint_path: A checkpoint of a U-Net, a CAE or a classifier.
        output: A name that ends in `.onnx`, or in `.pt2` for `torch.export.load`.

    Raises:
        DenoiseError: If the model cannot be exported, or the export differs from it. Nothing is written.
    """
    checkpoint_path, output = Path(checkpoint_path), Path(output)
    serialize = {".onnx": _serialize_onnx, ".pt2": _serialize_pt2}.get(output.suffix.lower())
    if serialize is None:
        raise DenoiseError(f"The output {output} must end in .onnx or .pt2.")
    if serialize is _serialize_onnx:
        for module in "onnxscript", "onnxruntime":
            import_extra(module, "export", "Export to ONNX")
    check_destinations([output], [checkpoint_path])
    with use_seed(0), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        pipeline = create_pipeline(checkpoint.load(checkpoint_path).requires_grad_(False))
        try:
            with use_log_level(
                logging.CRITICAL, "torch.onnx", "torch.export", "torch.fx", "onnxscript", "onnx_ir"
            ):
                content, run = serialize(_trace(pipeline), pipeline)
            error = _measure_error(pipeline, run)
        except Exception as cause:  # the exporters and runtimes each have their own types
            reason = _find_root_message(cause)
            raise DenoiseError(
                f"{checkpoint_path} cannot be exported as {output.suffix}: {reason}"
            ) from cause
    if not error <= MAX_RELATIVE_ERROR:
        raise DenoiseError(
            f"The export of {checkpoint_path} differs from the original by a relative {error:.2g} on "
            "new inputs, so it was not written. `forward` must be deterministic, and keep no Python state."
        )
    with atomic_path(output) as temporary_path:
        temporary_path.write_bytes(content)
    return ExportResult(output, pipeline.description, error)


def _find_root_message(error: BaseException) -> str:
    return _find_root_message(error.__cause__) if error.__cause__ else str(error).strip().partition("\n")[0]


def _trace(pipeline: Pipeline) -> torch.export.ExportedProgram:
    example = torch.randn(EXAMPLE_BATCH_SIZE, *pipeline.input_shape)
    return torch.export.export(pipeline.module, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))


def _serialize_pt2(program: torch.export.ExportedProgram, pipeline: Pipeline) -> tuple[bytes, Runner]:
    file = io.BytesIO()
    torch.export.save(program, file, extra_files={"description": pipeline.description})
    return file.getvalue(), torch.export.load(io.BytesIO(file.getvalue())).module()


def _serialize_onnx(program: torch.export.ExportedProgram, pipeline: Pipeline) -> tuple[bytes, Runner]:
    import onnxruntime

    names: dict[str, Any] = {"input_names": [pipeline.input_name], "output_names": [pipeline.output_name]}
    converted = torch.onnx.export(
        program.run_decompositions(DECOMPOSITIONS), dynamic_shapes=({0: "batch"},), verbose=False, **names
    )
    assert converted is not None
    converted.model.doc_string = pipeline.description
    for node in converted.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    content = converted.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda batch: torch.from_numpy(session.run(None, {pipeline.input_name: batch.numpy()})[0])


def _measure_error(pipeline: Pipeline, run: Runner) -> float:
    """Return the largest relative difference over `VERIFICATION_BATCHES`; NaN if any output is NaN."""
    errors = []
    for batch_size, peak in VERIFICATION_BATCHES:
        batch = torch.randn(batch_size, *pipeline.input_shape)
        # A sine-Gaussian near the end of the window, where mergers are, at a twelfth of the sample rate.
        time = torch.arange(batch.shape[-1]) - batch.shape[-1] * (0.75 + 0.15 * torch.rand(batch_size, 1, 1))
        batch += peak * torch.cos(time / 2) * torch.exp(-((time / 20) ** 2))
        expected, actual = pipeline.module(batch), run(batch)
        if actual.shape != expected.shape:
            raise ValueError(f"its output has the shape {tuple(actual.shape)} for a batch of {batch_size}")
        errors.append((actual - expected).abs().max() / expected.abs().max().clamp_min(1))
    return torch.stack(errors).max().item()
