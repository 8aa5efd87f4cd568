# Any torch optimizer. null takes the value of `model.lr` or `model.weight_decay`.
_target_: torch.optim.AdamW
lr: null
weight_decay: null
