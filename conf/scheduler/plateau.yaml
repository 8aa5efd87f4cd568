# Follows the model's validation metric, once an epoch.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.5
patience: 2
