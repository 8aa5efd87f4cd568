"""What all experiments share: the model base classes, the training loop, run directories and reports."""
