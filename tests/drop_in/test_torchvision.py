"""torchvision's transforms, data sets and detectors, unchanged."""

import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision import datasets, io, ops, transforms, tv_tensors, utils
from torchvision.models import detection
from torchvision.transforms import v2

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (37, 50, 3), np.uint8))
PIXELS = v2.functional.pil_to_tensor(PICTURE)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [(20, 31), (64, 70)])
@pytest.mark.parametrize("mode", ["BILINEAR", "BICUBIC", "LANCZOS"])
def test_resizing_bytes_follows_pillow(mode, size):
    resized = v2.Resize(size, v2.InterpolationMode[mode])(PIXELS).permute(1, 2, 0).int().numpy()
    errors = abs(resized - PICTURE.resize(size[::-1], Image.Resampling[mode]))
    assert errors.max() <= 2
    assert errors.mean() < 0.03  # Pillow's weights have more bits


@pytest.mark.parametrize("module", [transforms, v2])
@pytest.mark.parametrize("name", ["AugMix", "RandAugment", "RandomPerspective", "ElasticTransform", "RandomEqualize"])
def test_a_seeded_augmentation_repeats_on_each_image_of_a_batch(module, name):
    transform, results = getattr(module, name)(), []
    for images in PIXELS, PIXELS[None]:
        torch.manual_seed(3)
        results.append(transform(images))
    assert results[0].dtype == torch.uint8
    assert not results[0].equal(PIXELS)
    assert results[0].equal(results[1][0])


def test_boxes_and_masks_move_together():
    mask = torch.zeros(1, 37, 50, dtype=torch.uint8)
    mask[:, 8:20, 10:30] = 1
    boxes = tv_tensors.BoundingBoxes(
        ops.masks_to_boxes(mask) + torch.tensor([0, 0, 1, 1]), format="XYXY", canvas_size=(37, 50)
    )
    steps = [v2.RandomHorizontalFlip(1), v2.Pad(3), v2.RandomCrop(40), v2.Resize(80)]
    image, boxes, mask = v2.Compose(steps)(tv_tensors.Image(PIXELS), boxes, tv_tensors.Mask(mask))
    assert (type(image), type(mask), boxes.canvas_size) == (tv_tensors.Image, tv_tensors.Mask, (80, 80))
    assert boxes.equal(ops.masks_to_boxes(mask) + torch.tensor([0, 0, 1, 1]))


def test_data_sets_and_saving(tmp_path):
    (tmp_path / "folder/cats").mkdir(parents=True)
    utils.save_image(PIXELS / 255, tmp_path / "folder/cats/a.png")
    for options in {"loader": io.decode_image}, {"transform": v2.PILToTensor()}:
        images, labels = next(iter(torch.utils.data.DataLoader(datasets.ImageFolder(tmp_path / "folder", **options))))
        assert images.equal(PIXELS[None])
        assert labels.tolist() == [0]
    (raw := tmp_path / "MNIST/raw").mkdir(parents=True)
    for part in "train", "t10k":
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, 3, 37, 50) + PIXELS.numpy().tobytes())
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I3B", 2049, 3, 7, 8, 9))
    image, label = datasets.MNIST(tmp_path, transform=transforms.ToTensor())[1]
    torch.testing.assert_close(image, PIXELS[1:2] / 255)
    assert label == 8


def detector(kind):
    backbone = nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.ReLU())
    backbone.out_channels = 32
    anchors = detection.anchor_utils.AnchorGenerator(((16,),), ((1.0,),))
    options = {"num_classes": 2, "min_size": 48, "max_size": 64}
    if kind != "MaskRCNN":
        return getattr(detection, kind)(backbone, anchor_generator=anchors, score_thresh=0, **options)
    options |= {f"{part}_roi_pool": ops.MultiScaleRoIAlign(["0"], 3, 2) for part in ("box", "mask")}
    return detection.MaskRCNN(backbone, rpn_anchor_generator=anchors, box_detections_per_img=5, **options)


@pytest.mark.parametrize("kind", ["MaskRCNN", "RetinaNet", "FCOS"])
def test_a_detector_learns_and_detects(kind):
    model, images, masks = detector(kind), [PIXELS / 255], torch.zeros(1, 37, 50, dtype=torch.uint8)
    masks[:, 8:22, 10:24] = 1
    targets = [{"boxes": ops.masks_to_boxes(masks), "labels": torch.tensor([1]), "masks": masks}]
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-4), []
    for _ in range(4):
        optimizer.zero_grad()
        losses.append(sum(model(images, targets).values()))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    with torch.no_grad():
        (found,) = model.eval()(images)
    assert len(found["boxes"]) > 1
    assert found["scores"].diff().le(0).all()
    is_rival = found["labels"][:, None] == found["labels"]
    assert not (ops.box_iou(found["boxes"], found["boxes"]).gt(0.6) & is_rival).triu(1).any()
