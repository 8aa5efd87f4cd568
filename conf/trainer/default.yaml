# Arguments of Lightning's Trainer. Add any other with `+trainer.NAME=VALUE`.
max_epochs: ???
max_steps: -1
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
# `auto` is bf16-mixed where the hardware and the model gain from it, and 32-true elsewhere.
precision: auto
gradient_clip_val: null
limit_train_batches: null
limit_val_batches: null
enable_progress_bar: true
