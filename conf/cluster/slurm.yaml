# @package _global_
# With -m: one SLURM job a run and one task a GPU. A job that runs out of time is requeued, and resumes.
defaults:
  - override /trainer: ddp
  - override /hydra/launcher: submitit_slurm

cluster:
  gpus: 4
  nodes: 1
  minutes: 720
  partition: null
  account: null

trainer:
  devices: ${cluster.gpus}
  num_nodes: ${cluster.nodes}
  enable_progress_bar: false

hydra:
  launcher:
    nodes: ${cluster.nodes}
    gpus_per_node: ${cluster.gpus}
    tasks_per_node: ${cluster.gpus}
    cpus_per_task: 8
    mem_gb: 64
    timeout_min: ${cluster.minutes}
    partition: ${cluster.partition}
    account: ${cluster.account}
    max_num_timeout: 50
    additional_parameters:
      requeue: true
