"""Augments volumes that carry their metadata, trains a 3-D U-Net, and infers in sliding windows."""

import json

import numpy as np
import torch
from monai import transforms
from monai.data import DataLoader, Dataset, create_test_image_3d, decollate_batch
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.metrics import DiceMetric
from monai.networks.nets import UNet
from monai.utils import set_determinism

set_determinism(0)
keys = ["image", "label"]
volumes = [create_test_image_3d(20, 20, 20, 3, 6, 3, 0.2, 1, random_state=np.random.RandomState(i)) for i in range(4)]
augment = transforms.Compose(
    [
        transforms.EnsureChannelFirstd(keys, channel_dim="no_channel"),
        transforms.Spacingd(keys, pixdim=(0.9, 0.9, 0.9), mode=("bilinear", "nearest")),
        transforms.ScaleIntensityd("image"),
        transforms.RandCropByPosNegLabeld(keys, "label", spatial_size=(16, 16, 16)),
        transforms.RandFlipd(keys, prob=0.5),
        transforms.RandAffined(keys, prob=1, rotate_range=0.2, mode=("bilinear", "nearest")),
    ]
)
loader = DataLoader(Dataset([dict(zip(keys, pair, strict=True)) for pair in volumes], augment), batch_size=2)
model = UNet(3, 1, 2, channels=(4, 8, 16), strides=(2, 2), num_res_units=1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
losses = []
for batch in loader:
    optimizer.zero_grad()
    loss = DiceCELoss(to_onehot_y=True, softmax=True)(model(batch["image"]), batch["label"])
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

with torch.no_grad():
    logits = sliding_window_inference(batch["image"], (8, 8, 8), 4, model.eval(), mode="gaussian")
dice = DiceMetric()([transforms.AsDiscrete(argmax=True)(one) for one in decollate_batch(logits)], batch["label"])
history = [operation["class"] for operation in decollate_batch(logits)[0].applied_operations]
print(json.dumps({"losses": losses, "dice": dice.tolist(), "affine": logits.affine.tolist(), "history": history}))
