import pytest
from commands import ROOT, Command, train
from configs import compose_config, create_stage

from denoise.errors import DenoiseError
from denoise.training.runs.stage import Stage

ONE_FILE = """
import torch
import denoise
from denoise.data.base import SteppedData
from denoise.evaluation.base import Assessment, evaluate_split

print("the plugin runs")

@denoise.register("my_gain")
class MyGain(torch.nn.Conv1d):
    def __init__(self):
        super().__init__(1, 1, 1)

class MyData(SteppedData):
    def size(self, split):
        return 8

    def load(self, split, indices, rng):
        series = torch.from_numpy(rng.normal(size=(len(indices), 1, 4))).float()
        return {"input": series, "target": series}

    def describe(self):
        return "Simulated."

def assess(model, data):
    assert isinstance(model.network, MyGain) and isinstance(data, MyData)
    return Assessment({"val/rmse": evaluate_split(model, data, "val")["rmse"]}, [])
"""
ITS_EXPERIMENT = """# @package _global_
# All in one file.
plugins: [elsewhere/mine.py]
size: 4
model: {kind: denoiser, network: {kind: my_gain}}
data:
  _target_: mine.MyData
  batch_size: ${size}
evaluation: mine
trainer: {max_epochs: 1}
"""


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.max_epochs=ten", "`trainer.max_epochs` is 'ten'"),
        ("trainer.max_epochs=0", "at least 1"),
        ("trainer.max_epochs=1.5", "an integer"),
        ("trainer.max_epochs=null", "an integer"),
        ("trainer.max_steps=0", "`trainer.max_steps` is 0"),
        ("pretrain.trainer.max_epochs=0", "`pretrain.trainer.max_epochs` is 0"),
        ("trainer.limit_train_batches=0", "would train nothing"),
        ("trainer.devices=two", "`trainer.devices` is 'two'"),
        ("trainer.precision=bf16-true", "bf16-mixed"),
        ("trainer.gradient_clip_val=on", "must be a number"),
        ("plugins=mine.py", r"plugins=\[mine.py\]"),
        ("+lr=0.1", "Did you mean `model.lr`"),
        ("+pretrain.lr=0.1", "Nothing reads `pretrain.lr`"),
        ("+filter.checkpoint=model.ckpt", "Nothing reads `filter`"),
        ("+data.rot=x", "does not take the setting `rot`. Its settings are .*root"),
        ("+data.seed=1", "follows the run's `seed`"),
        ("data.batch_size=ten", "`batch_size` = 'ten'; it must be an integer"),
        ("data.workers=-1", "0 or more"),
        ("data._target_=mine.Data", "`data._target_` is mine.Data, which cannot be imported"),
        ("evaluation=mine", "`evaluation` is mine, which cannot be imported"),
        ("evaluation=json", "no function `assess`"),
    ],
)
def test_an_invalid_setting_is_named_before_training(override, message):
    def prepare():
        final = create_stage("coherent_finetune", override)
        final.validate_settings()
        return final.data

    with pytest.raises(DenoiseError, match=message):
        prepare()


def test_notes_unused_stages_and_counts_like_1e2_are_accepted():
    accepted = compose_config("coherent_finetune", "+notes.idea=wider", "stages=[]", "data.epoch_size=1e2")
    assert Stage(accepted).data.epoch_size == 100


def test_the_command_refuses_an_unread_key(tmp_path):
    assert "Nothing reads `lr`" in train("periodic_unet", tmp_path, "+lr=0.1").is_refused()


def test_help_has_a_line_for_each_experiment():
    lines = [line.split() for line in Command("denoise.train", "--help").succeeds().splitlines()]
    described = {words[0] for words in lines if len(words) > 3}
    assert {path.stem for path in (ROOT / "conf/experiment").glob("*.yaml")} <= described


def test_one_plugin_holds_a_model_its_data_and_its_evaluation(tmp_path):
    for name, text in ("elsewhere/mine.py", ONE_FILE), ("my_conf/experiment/own.yaml", ITS_EXPERIMENT):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert train("own", "run", "--config-dir=my_conf", cwd=tmp_path).succeeds().count("the plugin runs") == 1
    assert "All in one file." in Command("denoise.train", "-cd", tmp_path / "my_conf", "--help").succeeds()
