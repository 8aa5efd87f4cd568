"""Running the real command lines, forked from a process that has already imported torch and Lightning."""

import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parent.parent
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "commands",
        "denoise.training.runs.launch",
        "denoise.mergers.evaluation.coherent",
        "denoise.mergers.evaluation.image_filter",
        "denoise.mergers.data.glitch_augmented",
        "denoise.series.evaluation",
        "denoise.cli",
        *(f"denoise.mergers.{name}" for name in ("evaluate", "predict", "recover", "scan")),
        "denoise.series.clean",
        "matplotlib.backends.backend_agg",
        "timm",
        "torch._dynamo",
        "hydra",
    ]
)
# The classifiers get a tiny backbone with random weights, so that no test needs the network.
OFFLINE = ("model.backbone.name=test_efficientnet", "model.backbone.weights=null")


class Command:
    """`python -m TARGET ARGUMENTS`, or `python TARGET ARGUMENTS` for a .py file, started at once.

    Training builds its figures, but renders them only with `draws_figures`.
    """

    def __init__(self, target, *arguments, cwd=None, env=None, before=None, draws_figures=False):
        self.log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        environment = dict(os.environ) | {name: str(value) for name, value in (env or {}).items()}
        call = (
            str(target),
            [str(each) for each in arguments],
            cwd or Path.cwd(),
            environment,
            self.log.name,
            before,
            draws_figures or not (target == "denoise.train" or "tune" in arguments[:1]),
        )
        self.process = FORKS.Process(target=_main, args=call)
        self.process.start()

    @property
    def output(self):
        return Path(self.log.name).read_text(errors="replace")

    def wait(self):
        self.process.join(400)
        if self.process.is_alive():
            self.process.kill()
            raise TimeoutError(self.output)
        return self.process.exitcode

    def succeeds(self):
        assert self.wait() == 0, self.output
        return self.output

    def is_refused(self):
        """The short message of a command that must fail without a traceback."""
        assert self.wait() == 1, self.output
        assert "Traceback" not in self.output, self.output
        return self.output.partition("Error: ")[2]


def train(experiment, run_dir, *overrides, **options):
    """Start an experiment at smoke scale."""
    flags = [each for each in overrides if each.startswith("-")]
    settings = [
        *(OFFLINE if "effnet" in experiment else ()),
        *(each for each in overrides if each not in flags),
    ]
    basics = f"experiment={experiment}", "scale=smoke", f"run_dir={run_dir}"
    return Command("denoise.train", *flags, *basics, *settings, **options)


def on_two_nodes(*arguments):
    """One process a node, as srun or torchrun would start them."""
    from lightning.fabric.plugins.environments.lightning import find_free_network_port

    shared = {
        "WORLD_SIZE": 2,
        "LOCAL_RANK": 0,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": find_free_network_port(),
    }
    nodes = "trainer=ddp", "trainer.devices=1", "trainer.num_nodes=2", "trainer.accelerator=cpu"
    return [Command("denoise.train", *arguments, *nodes, env=shared | {"RANK": rank}) for rank in (0, 1)]


def denoise(*arguments, **options):
    return Command("denoise", *arguments, **options)


def save_blank_png(figure, file, **_):
    """Stands in for `Figure.savefig`, which takes two thirds of a run at smoke scale."""
    Image.new("RGB", (8, 8)).save(file, "png")


def _main(target, arguments, cwd, environment, log, before, draws_figures):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not draws_figures:
        sys.modules["matplotlib.figure"].Figure.savefig = save_blank_png
    if before:
        before()
    sys.argv = [target, *arguments]
    if target.endswith(".py"):
        sys.path.insert(0, str(Path(target).parent))
        runpy.run_path(target, run_name="__main__")
    else:
        runpy.run_module(target, run_name="__main__", alter_sys=True)


def limit_file_size():
    """Make writes past 100 kB fail, as on a full disk."""
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
