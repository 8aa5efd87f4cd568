# `${scaled:a,b,c}` in any config picks a at smoke, b at laptop and c at paper scale.
defaults:
  - _self_
  - trainer: default
  - optimizer: adamw
  - scheduler: cosine
  - callbacks: none
  - logger: csv
  - experiment: ???
  - cluster: null
  - override hydra/job_logging: none

name: ${hydra:runtime.choices.experiment}
scale: laptop
seed: 0
# The run's directory or, with -m, the sweep's. Repeat a command with the same run_dir to resume it.
run_dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
# A last.ckpt to resume from, or a model.ckpt whose weights to start from.
ckpt_path: null
# Whether a single GPU replays the training step as a CUDA graph, for the models that support it.
cuda_graphs: false
# Python files that register your own modules.
plugins: []
# The module that scores the model and draws the report.
evaluation: ???
# Top-level keys of the stages to run first, such as `filter`.
stages: []
# Whether the result goes to the cache, for experiments that need it as a stage.
offer_as_stage: false

hydra:
  output_subdir: null
  job:
    name: train
  run:
    dir: ${run_dir}
  sweep:
    dir: ${run_dir}
    subdir: ${hydra.job.num}_${hydra.runtime.choices.experiment}
  hydra_logging:
    root:
      level: WARNING
    loggers:
      hydra:
        level: INFO
      hydra_plugins:
        level: INFO
