import json

import optuna
import pytest
from commands import OFFLINE, denoise
from optuna.storages.journal import JournalFileBackend, JournalStorage

SEARCH = "experiment=periodic_unet", "scale=smoke", "model.width=2,4", "model.lr=tag(log,interval(1e-4,1e-1))"


def load_trials(directory):
    storage = JournalStorage(JournalFileBackend(str(directory / "optuna.log")))
    return optuna.load_study(study_name="tune", storage=storage).trials


def read_metric(directory, number, name):
    return json.loads((directory / f"trial_{number}/metrics.json").read_text())[name]


def exit_in_the_second_trial():
    import os

    from denoise.training import fit

    write = fit.write_checkpoint

    def write_and_die(contents, path):
        write(contents, path)
        if path.parent.name == "trial_1":
            os._exit(9)

    fit.write_checkpoint = write_and_die


def test_a_search_survives_a_kill_and_ranks_its_trials(tmp_path):
    assert (
        denoise("tune", *SEARCH, "-o", tmp_path, "--trials", 3, before=exit_in_the_second_trial).wait() == 9
    )
    begun = [trial.params for trial in load_trials(tmp_path)]
    output = denoise("tune", *SEARCH, "-o", tmp_path, "--trials", 3, "--device", "cpu").succeeds()
    assert [trial.params for trial in load_trials(tmp_path)][:2] == begun
    assert "Trial 0" not in output
    assert (tmp_path / "trial_1/train.log").read_text().count("'epoch': 0") == 1
    errors = [read_metric(tmp_path, number, "val/rmse") for number in range(3)]
    assert [trial.value for trial in load_trials(tmp_path)] == errors
    assert len(set(errors)) == 3
    assert f"trial_{errors.index(min(errors))} " in output.partition("best first:\n")[2].splitlines()[0]
    assert "holds the search" in denoise("tune", *SEARCH, "seed=1", "-o", tmp_path).is_refused()


def test_an_auc_is_maximised_and_a_diverged_trial_is_passed_over(tmp_path):
    search = "experiment=effnet_all", "scale=smoke", *OFFLINE, "model.lr=1e30,0.001"
    denoise("tune", *search, "-o", tmp_path, "--trials", 7).succeeds()
    firsts = {float(trial.params["model.lr"]): trial for trial in reversed(load_trials(tmp_path))}
    diverged, good = firsts[1e30], firsts[0.001]
    assert len(list(tmp_path.glob("trial_*"))) == 2
    assert diverged.state.name == "FAIL"
    assert good.value == -read_metric(tmp_path, int(good.number > 0), "val/auc")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.lr=0.1", "Nothing is searched"),
        ("model.rl=1,2", "rl"),
        ("model.lr=tag(log,interval(0,1))", "log"),
    ],
)
def test_an_invalid_search_gets_a_message_and_does_not_hold_the_directory(tmp_path, override, message):
    assert message in denoise("tune", *SEARCH[:2], override, "-o", tmp_path).is_refused()
    denoise("tune", *SEARCH, "-o", tmp_path, "--trials", 1).succeeds()
