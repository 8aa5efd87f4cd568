"""How many CPUs a process may use."""

import os

import joblib


def count_usable_cpus(processes_here: int = 1, processes: int = 1) -> int:
    """One process's share of the CPUs that its affinity mask, its container and SLURM allow the job.

    Args:
        processes_here: The job's processes on this machine.
        processes: Those on all machines.
    """
    allowed = joblib.cpu_count()
    if "SLURM_CPUS_PER_TASK" in os.environ:
        tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
        in_this_task = max(1, processes // tasks)
        return max(1, min(allowed, int(os.environ["SLURM_CPUS_PER_TASK"])) // in_this_task)
    return max(1, allowed // processes_here)
