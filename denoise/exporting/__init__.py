"""`denoise export`: models as ONNX or `torch.export` files that run without this package."""
