early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  # `auto` is the model's own metric and direction: val/rmse and min, or val/auc and max.
  monitor: auto
  mode: auto
  patience: 3
  min_delta: 0.0
