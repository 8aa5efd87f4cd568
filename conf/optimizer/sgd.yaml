_target_: torch.optim.SGD
lr: null
weight_decay: null
momentum: 0.9
