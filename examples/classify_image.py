"""Say what is in a photograph, with ResNet-18. It needs the drop-in's `vision` extra, then: pip install timm"""

import argparse
import json
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("image", type=Path)
parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name on the Hugging Face hub, or a folder")
parser.add_argument("--labels", default="microsoft/resnet-50", help="likewise, with id2label in config.json; or ''")
parser.add_argument("--device", default="cpu")
options = parser.parse_args()

labels = {}
if options.labels:
    config = Path(options.labels, "config.json")
    config = config if config.exists() else Path(hf_hub_download(options.labels, config.name))
    labels = json.loads(config.read_bytes())["id2label"]
with Image.open(options.image) as file:
    image = ImageOps.exif_transpose(file)
if image.mode.startswith("I;16"):  # converting would clip 16-bit greys to white
    image = image.convert("I").point(lambda grey: grey / 257)

source = "local-dir" if Path(options.model).is_dir() else "hf-hub"
model = timm.create_model(f"{source}:{options.model}", pretrained=True).eval().requires_grad_(False).to(options.device)
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
chances, classes = model(prepare(image.convert("RGB"))[None].to(options.device))[0].softmax(0).topk(5)
for chance, index in zip(chances.tolist(), classes.tolist(), strict=True):
    print(f"{chance:6.1%}  {labels.get(str(index), index)}")
