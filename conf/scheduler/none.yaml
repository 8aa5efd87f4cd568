# A constant learning rate.
_target_: null
