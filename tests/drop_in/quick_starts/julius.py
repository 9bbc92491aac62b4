"""Resamples, filters and splits a sound."""

import json

import julius
import torch

torch.manual_seed(0)
sound = torch.randn(2, 4000)
results = {
    "resampled": julius.resample_frac(sound, 16000, 12000),
    "low": julius.lowpass_filter(sound, 0.01),
    "bands": julius.split_bands(sound, 16000, n_bands=3),
}
print(json.dumps({name: result[..., ::400].tolist() for name, result in results.items()}))
