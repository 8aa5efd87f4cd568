"""Time each thing that a user calls beside its fastest peer, with peak memory. Run it on a quiet machine.

PYTHONPATH=experiments python benchmarks/benchmark.py [PART...] [--quick]
"""

import argparse
import tempfile
from pathlib import Path

import bench_commands
import bench_formats
import bench_recover
import bench_scan
import bench_signal
import bench_strain_files
import bench_timing
import bench_tools
import bench_training
import torch

from denoise.runtime.startup import keep_freed_memory

PARTS = {
    "signal": bench_signal.generate_rows,
    "tools": bench_tools.generate_rows,
    "scan": bench_scan.generate_rows,
    "recover": bench_recover.generate_rows,
    "formats": bench_formats.generate_rows,
    "strain_files": bench_strain_files.generate_rows,
    "commands": bench_commands.generate_rows,
    "training": bench_training.generate_rows,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="tiny inputs, only to check that it runs")
    arguments = parser.parse_args()
    bench_timing.repeats_calls = not arguments.quick
    keep_freed_memory()  # for the peers too
    print(
        f"{torch.get_num_threads()} threads on {torch.cpu.get_capabilities().get('cpu_name')}; simulated data"
    )
    print(
        f"{'Work':46} {'Rate':>10} {'':10} {'Peak':>9}   {'Peer':22} {'Its rate':>10} {'Ratio':>9}",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts or PARTS:
            for row in PARTS[part](arguments.quick, Path(scratch)):
                print(row, flush=True)
