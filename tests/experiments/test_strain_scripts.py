import site
from functools import partial

from commands import ROOT, Command

SCRIPTS = ROOT / "experiments"


def test_the_benchmark_times_everything_beside_a_peer():
    command = Command(ROOT / "benchmarks/benchmark.py", "--quick", before=partial(site.addsitedir, SCRIPTS))
    lines = command.succeeds().splitlines()
    for work in "CWT", "Whitening", "Injection", "predict", "scan", "Reading", "denoise --help", "Training":
        assert any(line.startswith(work) and line.endswith("×") for line in lines), work


def test_false_alarms_are_counted_beside_their_expectation():
    output = Command(SCRIPTS / "false_alarms.py", "--hours=0.02", "--seconds-per-file=80").succeeds()
    rate, expected, counted = output.splitlines()[-1].split()[:3]
    assert (rate, expected) == ("1000", "0.9")
    assert int(counted) <= 5
