"""The base LightningModule: steps, logging, optimization and checkpoint hooks."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, ClassVar, Self, cast

import lightning
import torch
from lightning import Callback, LightningModule
from torch import Tensor, nn
from torchmetrics import Metric, MetricCollection

from denoise.data.base import SteppedData
from denoise.errors import DenoiseError
from denoise.registry import Spec, build, get_class
from denoise.runtime.arguments import capture_arguments, select_plain_arguments
from denoise.training.checkpoint_file import FORMAT, read_checkpoint
from denoise.training.migration import FORMAT_VERSION
from denoise.training.optimization import (
    OptimizerFactory,
    SchedulerFactory,
    create_optimizer,
    create_scheduler_config,
    create_warmup_cosine,
)


class Model(LightningModule):
    """Base of all models. Subclasses implement `loss`, `predict_with_target` and `create_metrics`.

    It logs `train/loss` for each epoch, and each metric as `val/NAME` or `test/NAME`. The constructor's
    plain arguments are saved as hyperparameters.

    Args:
        lr: The peak learning rate.
        weight_decay: Of the optimizer.
        keep: Which weights `denoise.train` ends with: the `best` on validation, or the `last`.
    """

    monitor: ClassVar[str]
    """The metric that selects among validations and is returned to sweepers."""
    higher_is_better: ClassVar[bool] = False
    fast_in_bfloat16: bool = False
    """Whether mixed precision is faster on CPUs that have bfloat16 instructions."""
    spec: Spec
    """Set by `denoise.register`, if all arguments are plain values or registered modules."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        capture_arguments(cls, _finish_construction)

    def __init__(self, lr: float = 1e-3, weight_decay: float = 0.0, keep: str = "best") -> None:
        super().__init__()
        if keep not in ("best", "last"):
            raise DenoiseError(f"`keep` is {keep!r}; it must be `best` or `last`.")
        self.lr, self.weight_decay, self.keep = lr, weight_decay, keep
        self.optimizer_factory: OptimizerFactory = torch.optim.AdamW
        self.scheduler_factory: SchedulerFactory | None = create_warmup_cosine
        self.scheduler_interval: str | None = None
        self.preprocessing: Any = None
        """The registered module that turns raw data into this model's input. It is stored with the model."""
        self.provenance: dict[str, Any] = {}
        """Plain facts about the training, stored with the model."""
        self.graphed_loss: Callable[[Mapping[str, Tensor]], Tensor] | None = None
        """Replaces `loss` in training steps while the `CudaGraphs` callback is active."""
        self.val_metrics = MetricCollection(self.create_metrics(), prefix="val/", compute_groups=False)
        self.test_metrics = self.val_metrics.clone(prefix="test/")
        self.has_initial_weights = False

    def loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the scalar training loss."""
        raise NotImplementedError

    def predict_with_target(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the prediction and the target that update the metrics, both (batch, ...)."""
        raise NotImplementedError

    def create_metrics(self) -> dict[str, Any]:
        """Return new torchmetrics objects by name. This runs before a subclass's attributes are set."""
        return {}

    def attach(self, stage: str, earlier: Model) -> None:
        """Take in the model that the prerequisite `stage` produced."""
        raise DenoiseError(f"{type(self).__name__} does not use a stage named {stage!r}.")

    @property
    def is_graph_safe(self) -> bool:
        """Whether `loss` launches the same kernels for all batches of one shape, without synchronizing."""
        return False

    @property
    def monitor_mode(self) -> str:
        return "max" if self.higher_is_better else "min"

    def load_pretrained(self) -> None:
        """Load the published weights or waveforms that parts start from, unless they have been given any."""
        for part in _find_pretrained_parts(self):
            if not any(getattr(module, "has_initial_weights", False) for module in part.modules()):
                part.load_pretrained()
                _mark_initialized(part)

    def initialize_weights(self) -> None:
        """Call `load_pretrained`, unless that has been done or weights have been loaded."""
        if not self.has_initial_weights:
            self.load_pretrained()
            self.has_initial_weights = True

    def adopt_data(self, data: SteppedData) -> None:
        """Store the preprocessing and the provenance of the training data."""
        if data.preprocessing is not None:
            self.preprocessing = data.preprocessing
        self.provenance |= data.get_provenance()

    def update_arguments(self, **arguments: Any) -> None:
        """Record the constructor arguments that rebuild this model after parts were replaced."""
        self.hparams.update(arguments)
        if hasattr(self, "spec"):
            self.spec = self.spec | arguments

    def replace_preprocessing_state(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the state dictionary `weights` with this model's preprocessing in place of its own."""
        own = self.preprocessing.state_dict(prefix="preprocessing.") if self.preprocessing is not None else {}
        return {name: value for name, value in weights.items() if not name.startswith("preprocessing.")} | own

    def cache_features(self, data: SteppedData, directory: Path, step_count: float) -> None:
        """Store in `directory` any frozen computation that `step_count` steps on `data` would repeat."""

    def setup(self, stage: str) -> None:
        self.initialize_weights()
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, SteppedData) and (stage == "fit" or self.preprocessing is None):
            self.adopt_data(data)

    def configure_callbacks(self) -> list[Callback]:
        data = getattr(self.trainer, "datamodule", None)
        return data.configure_callbacks() if isinstance(data, SteppedData) else []

    def on_fit_start(self) -> None:
        self.train()  # Lightning keeps the mode that it finds, and a loaded model is in evaluation mode

    def training_step(self, batch: Mapping[str, Tensor], batch_idx: int = 0) -> Tensor:
        loss = (self.graphed_loss or self.loss)(batch)
        self.log(
            "train/loss", loss, on_step=False, on_epoch=True, prog_bar=True, sync_dist=True, batch_size=1
        )
        return loss

    def validation_step(self, batch: Mapping[str, Tensor], batch_idx: int = 0) -> None:
        self._update_metrics(self.val_metrics, batch)

    def test_step(self, batch: Mapping[str, Tensor], batch_idx: int = 0) -> None:
        self._update_metrics(self.test_metrics, batch)

    def predict_step(self, batch: Mapping[str, Tensor], batch_idx: int = 0) -> Tensor | None:
        return self.predict(batch) if batch else None

    def predict(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the model's output for a batch, which need not have targets."""
        return self(batch["input"]).float()

    def _update_metrics(self, metrics: MetricCollection, batch: Mapping[str, Tensor]) -> None:
        if batch:  # a rank's surplus batch is empty
            metrics.update(*self.predict_with_target(batch))
        metric: Metric
        for name, metric in metrics.items(copy_state=False):
            self.log(name, metric, prog_bar=name == f"val/{self.monitor}")

    def configure_optimizers(self) -> Any:
        trainable = (parameter for parameter in self.parameters() if parameter.requires_grad)
        optimizer = create_optimizer(
            self.optimizer_factory, trainable, self.trainer, lr=self.lr, weight_decay=self.weight_decay
        )
        if self.scheduler_factory is None:
            return optimizer
        scheduler = create_scheduler_config(
            self.scheduler_factory,
            self.scheduler_interval,
            optimizer,
            self.trainer,
            f"val/{self.monitor}",
            self.monitor_mode,
        )
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: Any = None
    ) -> None:
        # Lightning refuses to clip for a fused optimizer even in bfloat16, which scales nothing.
        if gradient_clip_val:
            by_value = gradient_clip_algorithm == "value"
            clip = nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_
            clip([each for group in optimizer.param_groups for each in group["params"]], gradient_clip_val)

    def create_header(self) -> dict[str, Any]:
        """Return the checkpoint entries that rebuild this model. `model` is `None` if it has no spec."""
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "model": getattr(self, "spec", None),
            "preprocessing": None if self.preprocessing is None else self.preprocessing.spec,
            "provenance": self.provenance,
            "pytorch-lightning_version": lightning.__version__,
            self.CHECKPOINT_HYPER_PARAMS_KEY: dict(self.hparams),
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= self.create_header()
        if self.trainer.optimizers:
            checkpoint["optimizer_name"] = type(self.trainer.optimizers[0]).__name__

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        spec, weights = checkpoint.get("preprocessing"), checkpoint["state_dict"]
        if self._trainer and self.trainer.state.fn == "fit" and self.preprocessing is not None:
            # Training continues on this data's scale and noise spectrum, so those must be stored.
            checkpoint["state_dict"] = self.replace_preprocessing_state(weights)
        elif spec is not None and spec != getattr(self.preprocessing, "spec", None):
            self.preprocessing = build(spec)
        self.provenance = checkpoint.get("provenance", {}) | self.provenance

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path | IO, *args: Any, **kwargs: Any) -> Self:
        """Lightning's method, extended to the checkpoints of earlier releases.

        Called on a base class, it returns an instance of the stored subclass.
        """
        stored_class: Any = cls
        if isinstance(checkpoint_path, str | Path) and "://" not in str(checkpoint_path):
            contents = read_checkpoint(Path(checkpoint_path).expanduser())
            if contents["model"] and not issubclass(cls, named := get_class(contents["model"]["kind"])):
                if not issubclass(named, cls):
                    raise DenoiseError(f"{checkpoint_path} holds a {named.__name__}, not a {cls.__name__}.")
                stored_class = named
            torch.save(contents, checkpoint_path := io.BytesIO())
            checkpoint_path.seek(0)
        return cast(Self, super(Model, stored_class).load_from_checkpoint(checkpoint_path, *args, **kwargs))


def _finish_construction(model: Model, arguments: dict[str, Any]) -> None:
    model.save_hyperparameters(select_plain_arguments(arguments))
    for module in model, *(each for part in _find_pretrained_parts(model) for each in part.modules()):
        module.register_load_state_dict_post_hook(_mark_initialized)


def _find_pretrained_parts(model: Model) -> list[Any]:
    modules: list[nn.Module] = list(model.modules())
    return [each for each in modules if not isinstance(each, Model) and hasattr(each, "load_pretrained")]


def _mark_initialized(module: Any, *_: object) -> None:
    module.has_initial_weights = True
