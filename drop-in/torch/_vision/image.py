"""`torch.ops.image`: files, and images decoded and encoded by Pillow, which torchvision requires."""

from __future__ import annotations

import contextlib
import io
import struct
import warnings
from collections.abc import Iterator

from PIL import Image, ImageChops, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

import rtensor
from rtensor import Tensor
from torch._vision import gif, operator

_UNCHANGED, _GRAY, _GRAY_ALPHA, _RGB, _RGB_ALPHA = range(5)
_DECODER = "(Tensor data, int mode, bool apply_exif_orientation=False) -> Tensor"
_ORIENTATION_TAG = 0x112
# For each EXIF orientation, whether to transpose, and then the dimensions to flip.
_ORIENTATIONS = {2: (0, [2]), 3: (0, [1, 2]), 4: (0, [1]), 5: (1, []), 6: (1, [2]), 7: (1, [1, 2]), 8: (1, [1])}
# libpng's shares of red, green and blue in grey, out of 2**15.
_LUMA = 9794, 19234, 3740


def _tensor(data: bytes) -> Tensor:
    return rtensor.frombuffer(bytearray(data), dtype=rtensor.uint8) if data else rtensor.empty(0, dtype=rtensor.uint8)


def _bytes(name: str, data: Tensor, ndim: int = 1) -> bytes:
    if (data.dtype, data.ndim, data.device.type) != (rtensor.uint8, ndim, "cpu"):
        raise RuntimeError(
            f"{name}: expected a {ndim}-D uint8 tensor on the CPU, got {data.dtype} of shape {list(data.shape)} on "
            f"{data.device}"
        )
    buffer = bytearray(data.numel())
    if buffer:
        rtensor.frombuffer(buffer, dtype=rtensor.uint8).view(data.shape).copy_(data)
    return bytes(buffer)


def _pixels(image: Image.Image) -> Tensor:
    """Channels come first, but lie last in memory, as torchvision's do."""
    return _tensor(image.tobytes()).view(image.height, image.width, -1).permute(2, 0, 1)


@contextlib.contextmanager
def _decoding(name: str, mode: int = _UNCHANGED) -> Iterator[None]:
    if not _UNCHANGED <= mode <= _RGB_ALPHA:
        raise RuntimeError(f"{name}: expected the value of an ImageReadMode, got {mode}")
    try:
        yield
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error) as error:
        raise RuntimeError(f"{name}: expected a whole, valid image, got one that cannot be decoded: {error}") from error


def _upright(pixels: Tensor, image: Image.Image) -> Tensor:
    exif = Image.Exif()
    with contextlib.suppress(SyntaxError, struct.error):  # damaged metadata does not spoil the picture
        exif.load(image.info.get("exif", b""))
    is_transposed, flips = _ORIENTATIONS.get(exif.get(_ORIENTATION_TAG, 1), (0, []))
    pixels = pixels.mT if is_transposed else pixels
    return pixels.flip(flips) if flips else pixels


@operator("image::read_file", "(str filename) -> Tensor")
def read_file(path: str) -> Tensor:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise RuntimeError(f"read_file: {error}") from error
    if not data:
        raise RuntimeError(f"read_file: expected a non empty file, got {path!r}")
    return _tensor(data)


@operator("image::write_file", "(str filename, Tensor data) -> ()")
def write_file(path: str, data: Tensor) -> None:
    contents = _bytes("write_file", data)
    try:
        with open(path, "wb") as file:
            file.write(contents)
    except OSError as error:
        raise RuntimeError(f"write_file: {error}") from error


@operator("image::decode_jpeg", _DECODER)
def decode_jpeg(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    if mode in (_GRAY_ALPHA, _RGB_ALPHA):
        raise RuntimeError("decode_jpeg: expected the mode UNCHANGED, GRAY or RGB, got one with alpha")
    with _decoding("decode_jpeg", mode):
        file = JpegImagePlugin.JpegImageFile(io.BytesIO(_bytes("decode_jpeg", data)))
        if mode == _GRAY:
            file.draft("L", None)  # the stored luma, with no trip through RGB
        image: Image.Image = file
        if mode == _UNCHANGED and image.mode == "CMYK":
            image = ImageChops.invert(image)  # back to the stored values
        elif mode != _UNCHANGED and image.mode != (wanted := "L" if mode == _GRAY else "RGB"):
            image = image.convert("RGB").convert(wanted)
        return _upright(_pixels(image), file) if apply_exif_orientation else _pixels(image)


def _deep_pixels(contents: bytes, colour_type: int) -> Tensor:
    """Pillow keeps one byte of a 16-bit colour sample, so it is asked for each in turn."""

    def unpacked(rawmode: str) -> Tensor:
        image = PngImagePlugin.PngImageFile(io.BytesIO(contents))
        image.tile = [tile._replace(args=rawmode) for tile in image.tile]
        return _pixels(image).int()

    if colour_type in (0, 4):
        both = unpacked("RGBA" if colour_type else "I;16")
        high, low = both[::2], both[1::2]
    else:
        high, low = (unpacked(f"{'RGBA' if colour_type == 6 else 'RGB'};16{end}") for end in "BL")
    return (high * 256 + low).to(rtensor.uint16)


def _grey(colours: Tensor, gamma: float) -> Tensor:
    """As libpng does, this mixes light and not the stored values, if the file says how the two differ."""
    top, is_linear = rtensor.iinfo(colours.dtype).max, abs(gamma - 1) <= 0.05 or gamma <= 0

    def curved(values: Tensor, power: float) -> Tensor:
        return values if is_linear else ((values.double() / top) ** power * top + 0.5).int()

    red, green, blue = colours.int().split(1)
    light = [
        curved(channel, 1 / (gamma or 1)) * share for channel, share in zip((red, green, blue), _LUMA, strict=True)
    ]
    mixed = (light[0] + light[1] + light[2] + (0 if is_linear and top == 255 else 1 << 14)) >> 15
    return red.where((red == green) & (red == blue), curved(mixed, gamma)).to(colours.dtype)


@operator("image::decode_png", _DECODER)
def decode_png(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    contents = _bytes("decode_png", data)
    with _decoding("decode_png", mode):
        image = PngImagePlugin.PngImageFile(io.BytesIO(contents))
        depth, colour_type = contents[24:26]
        if depth == 16:
            pixels = _deep_pixels(contents, colour_type)
        elif image.mode == "P" and mode != _UNCHANGED:
            pixels = _pixels(image.convert("RGBA"))
        else:
            pixels = _pixels(image.convert("L") if image.mode == "1" else image)
    if mode not in (_UNCHANGED, len(pixels)):  # a mode's number is that of its channels
        colours, alpha = pixels.tensor_split([3 if len(pixels) > 2 else 1])
        if mode >= _RGB:
            colours = colours.expand(3, -1, -1)
        elif len(colours) == 3:
            colours = _grey(colours, 0.45455 if "srgb" in image.info else image.info.get("gamma", 1))
        if not len(alpha):
            alpha = rtensor.full_like(colours[:1], rtensor.iinfo(pixels.dtype).max)
        pixels = rtensor.stack([*colours, *alpha][:mode], -1).permute(2, 0, 1)
    return _upright(pixels, image) if apply_exif_orientation else pixels


@operator("image::decode_webp", "(Tensor encoded_data, int mode) -> Tensor")
def decode_webp(data: Tensor, mode: int) -> Tensor:
    if mode in (_GRAY, _GRAY_ALPHA):
        warnings.warn("decode_webp: as in torchvision, a WebP image keeps its colours in a grey mode", stacklevel=2)
    with _decoding("decode_webp", mode):
        image = WebPImagePlugin.WebPImageFile(io.BytesIO(_bytes("decode_webp", data)))
        if image.is_animated:
            raise RuntimeError("decode_webp: expected a still image, got an animation")
        return _pixels(image.convert({_RGB: "RGB", _RGB_ALPHA: "RGBA"}.get(mode, image.mode)))


@operator("image::decode_gif", "(Tensor encoded_data) -> Tensor")
def decode_gif(data: Tensor) -> Tensor:
    with _decoding("decode_gif"):
        frames = [_pixels(frame).permute(1, 2, 0) for frame in gif.frames(_bytes("decode_gif", data))]
    if not frames:
        raise RuntimeError("decode_gif: expected at least one frame, got none")
    return rtensor.stack(frames).permute(0, 3, 1, 2).squeeze(0)


@operator("image::decode_image", _DECODER)
def decode_image(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    start = _bytes("decode_image", data[:12] if data.ndim == 1 else data)
    if start.startswith(b"\xff\xd8\xff"):
        return decode_jpeg(data, mode, apply_exif_orientation)
    if start.startswith(b"\x89PNG"):
        return decode_png(data, mode, apply_exif_orientation)
    if start.startswith(gif.SIGNATURES):
        return decode_gif(data)
    if start.startswith(b"RIFF") and start.endswith(b"WEBP"):
        return decode_webp(data, mode)
    raise RuntimeError(f"decode_image: expected a JPEG, PNG, GIF or WebP file, got one that starts with {start!r}")


def _encoded(name: str, pixels: Tensor, format: str, **options: int) -> Tensor:
    if pixels.ndim != 3 or len(pixels) not in (1, 3) or not pixels.numel():
        raise RuntimeError(f"{name}: expected an image with 1 or 3 channels, got shape {list(pixels.shape)}")
    (channels, height, width), file = pixels.shape, io.BytesIO()
    image = Image.frombytes("L" if channels == 1 else "RGB", (width, height), _bytes(name, pixels.permute(1, 2, 0), 3))
    image.save(file, format, **options)
    return _tensor(file.getvalue())


@operator("image::encode_jpeg", "(Tensor data, int quality) -> Tensor")
def encode_jpeg(pixels: Tensor, quality: int) -> Tensor:
    return _encoded("encode_jpeg", pixels, "JPEG", quality=quality)


@operator("image::encode_png", "(Tensor data, int compression_level) -> Tensor")
def encode_png(pixels: Tensor, level: int) -> Tensor:
    if not 0 <= level <= 9:
        raise RuntimeError(f"encode_png: expected a compression level from 0 to 9, got {level}")
    return _encoded("encode_png", pixels, "PNG", compress_level=level)


@operator("image::decode_jpegs_cuda", "(Tensor[] encoded_images, int mode, Device device) -> Tensor[]")
def decode_jpegs_cuda(files: list[Tensor], mode: int, device: rtensor.device) -> list[Tensor]:
    """The host decodes them."""
    return [decode_jpeg(data, mode).to(device).contiguous() for data in files]


@operator("image::encode_jpegs_cuda", "(Tensor[] decoded_images, int quality) -> Tensor[]")
def encode_jpegs_cuda(images: list[Tensor], quality: int) -> list[Tensor]:
    """The host encodes them."""
    return [encode_jpeg(pixels.cpu(), quality).to(pixels.device) for pixels in images]
