"""New tensors: filled, random, or copied from others."""
