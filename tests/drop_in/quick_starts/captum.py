"""Attributes a small network's answer to its inputs and to a layer, by gradients, hooks and perturbation."""

import json

import numpy as np
import torch
from captum import attr
from torch import nn

torch.manual_seed(0)
np.random.seed(0)
model = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 2)).eval()
image = torch.rand(2, 1, 6, 6, requires_grad=True)
baselines = torch.randn(3, 1, 6, 6) / 10
attributions = {
    "integrated_gradients": attr.IntegratedGradients(model).attribute(image, target=0),
    "deep_lift": attr.DeepLift(model).attribute(image, target=0),
    "gradient_shap": attr.GradientShap(model).attribute(image, baselines, stdevs=0.1, target=0),
    "noise_tunnel": attr.NoiseTunnel(attr.Saliency(model)).attribute(image, stdevs=0.1, target=0),
    "guided_backprop": attr.GuidedBackprop(model).attribute(image, target=0),
    "occlusion": attr.Occlusion(model).attribute(image, (1, 3, 3), target=0),
    "conductance": attr.LayerConductance(model, model[0]).attribute(image, target=1),
    "grad_cam": attr.LayerGradCam(model, model[0]).attribute(image, target=1),
}
print(json.dumps({name: value.flatten(1).abs().sum(1).tolist() for name, value in attributions.items()}))
