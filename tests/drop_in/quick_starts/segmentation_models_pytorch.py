"""Takes a training step with a U-Net, scores it, and saves and reloads it."""

import json
import tempfile

import segmentation_models_pytorch as smp
import torch

torch.manual_seed(0)
model = smp.Unet("resnet18", encoder_weights=None, in_channels=1, classes=3)
images, masks = torch.randn(4, 1, 64, 64), torch.randint(3, (4, 64, 64))
logits = model(images)
kinds = [smp.losses.DiceLoss, smp.losses.FocalLoss, smp.losses.LovaszLoss]
losses = [kind("multiclass")(logits, masks) for kind in kinds]
sum(losses).backward()
torch.optim.SGD(model.parameters(), lr=0.01).step()

with tempfile.TemporaryDirectory() as folder:
    model.save_pretrained(folder)
    predicted = smp.from_pretrained(folder).predict(images)

counts = smp.metrics.get_stats(masks.roll(1, 0), masks, mode="multiclass", num_classes=3)
results = {
    "losses": [loss.item() for loss in losses],
    "means": predicted.mean((0, 2, 3)).tolist(),
    "iou": smp.metrics.iou_score(*counts, reduction="micro").item(),
}
print(json.dumps(results))
