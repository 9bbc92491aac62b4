"""Matches images with captions, and differentiates the contrastive loss."""

import json

import numpy as np
import open_clip
import torch
from PIL import Image

torch.manual_seed(0)
model = open_clip.CLIP(
    16,
    vision_cfg={"image_size": 32, "patch_size": 8, "width": 32, "head_width": 8, "layers": 2},
    text_cfg={"width": 16, "heads": 2, "layers": 2},
)
preprocess = open_clip.image_transform(32, is_train=False)
pixels = np.random.default_rng(0).integers(256, size=(3, 40, 48, 3), dtype=np.uint8)
images = torch.stack([preprocess(Image.fromarray(one)) for one in pixels])
captions = open_clip.get_tokenizer("ViT-B-32")(["a boat", "two owls", "a map of a river"])

image_features, text_features, scale = model(images, captions)
loss = open_clip.ClipLoss()(image_features, text_features, scale)
loss.backward()
results = {
    "probabilities": (scale * image_features @ text_features.T).softmax(-1).tolist(),
    "loss": loss.item(),
    "gradient": model.visual.conv1.weight.grad.norm().item(),
}
print(json.dumps(results))
