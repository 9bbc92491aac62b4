"""rtensor has none of PyTorch's engines for quantized layers."""

engine = "none"
supported_engines = ["none"]
