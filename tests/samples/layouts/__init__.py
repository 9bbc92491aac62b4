"""What only sparse, quantized and mkldnn tensors have."""
