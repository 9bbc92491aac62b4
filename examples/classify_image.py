"""Say what is in a photograph, with ResNet-18. It needs: pip install ".[examples]"."""

import argparse
import json
from pathlib import Path

from huggingface_hub import snapshot_download
from PIL import Image, ImageOps

import rtensor as torch
from rtensor.nn import functional as F
from rtensor.safetensors import load_file

NAME = "timm/resnet18.a1_in1k"
# The model's own files do not name ImageNet's classes, and this one's do.
NAMES_OF_CLASSES = "microsoft/resnet-50"


def fetch(name: str, *files: str) -> Path:
    return Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=list(files)))


class Model:
    def __init__(self, name: str = NAME, device: str = "cpu") -> None:
        folder = fetch(name, "config.json", "model.safetensors")
        self.config = json.loads((folder / "config.json").read_text(encoding="utf-8"))["pretrained_cfg"]
        self.weights = load_file(folder / "model.safetensors", device)
        self.device = device

    def prepare(self, path: Path) -> torch.Tensor:
        """The middle of an image, upright and scaled as in training."""
        side = self.config["input_size"][-1]
        whole = int(side / self.config["crop_pct"])
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I;16"):  # converting would clip 16-bit greys to white
            image = image.convert("I").point(lambda grey: grey / 257)
        image = ImageOps.fit(image.convert("RGB"), (whole, whole), Image.Resampling.BICUBIC)
        pixels = torch.frombuffer(bytearray(image.tobytes()), dtype=torch.uint8).view(whole, whole, 3)
        middle = slice((whole - side) // 2, (whole + side) // 2)
        colours = (pixels[middle, middle] / 255 - torch.tensor(self.config["mean"])) / torch.tensor(self.config["std"])
        return colours.permute(2, 0, 1).contiguous().to(self.device)

    def convolve(self, filters: str, norm: str, x: torch.Tensor, stride: int = 1) -> torch.Tensor:
        weight = self.weights[f"{filters}.weight"]
        mean, variance, scale, shift = (
            self.weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(F.conv2d(x, weight, None, stride, weight.shape[-1] // 2), mean, variance, scale, shift)

    def block(self, name: str, x: torch.Tensor) -> torch.Tensor:
        shrinks = f"{name}.downsample.0.weight" in self.weights
        hidden = self.convolve(f"{name}.conv1", f"{name}.bn1", x, 2 if shrinks else 1).relu_()
        shortcut = self.convolve(f"{name}.downsample.0", f"{name}.downsample.1", x, 2) if shrinks else x
        return self.convolve(f"{name}.conv2", f"{name}.bn2", hidden).add_(shortcut).relu_()

    def scores(self, images: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(self.convolve("conv1", "bn1", images, 2).relu_(), 3, 2, 1)
        for name in sorted(key.removesuffix(".conv1.weight") for key in self.weights if key.endswith(".conv1.weight")):
            x = self.block(name, x)
        return F.linear(x.mean((2, 3)), self.weights["fc.weight"], self.weights["fc.bias"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", default=NAME, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--labels", default=NAMES_OF_CLASSES, help="likewise, with id2label in config.json; or ''")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    model, labels = Model(options.model, options.device), {}
    if options.labels:
        labels = json.loads((fetch(options.labels, "config.json") / "config.json").read_text("utf-8"))["id2label"]
    chances, classes = model.scores(model.prepare(options.image)[None])[0].softmax(0).topk(5)
    for chance, index in zip(chances.tolist(), classes.tolist(), strict=True):
        print(f"{chance:6.1%}  {labels.get(str(index), index)}")


if __name__ == "__main__":
    main()
