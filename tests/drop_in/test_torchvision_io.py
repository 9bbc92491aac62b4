"""`torchvision.io` on the decoders that the drop-in supplies."""

import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import io

MODES = "GRAY", "GRAY_ALPHA", "RGB", "RGBA"


def picture(mode, seed=0):
    return Image.frombytes(mode, (11, 7), np.random.default_rng(seed).bytes(77 * Image.getmodebands(mode)))


def saved(image, format, **options):
    image.save(file := BytesIO(), format, **options)
    return file.getvalue()


def decoded(contents, *options):
    return io.decode_image(torch.tensor(list(contents), dtype=torch.uint8), *options).numpy()


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1)


@pytest.mark.parametrize("mode", ["UNCHANGED", *MODES])
@pytest.mark.parametrize("stored", ["L", "LA", "RGB", "RGBA", "P", "1"])
def test_png(stored, mode):
    image = picture("RGBA").quantize(9) if stored == "P" else picture(stored)
    target = dict(zip(MODES, ("L", "LA", "RGB", "RGBA"), strict=True)).get(mode, stored.replace("1", "L"))
    wanted = planes(image if target == "P" else image.convert("RGBA").convert(target))
    pixels = decoded(saved(image, "PNG"), mode)
    assert (pixels.shape, pixels.dtype) == (wanted.shape, np.uint8)
    # libpng truncates grey, and Pillow rounds it.
    assert abs(pixels.astype(int) - wanted).max() <= ("GRAY" in mode and stored in ("RGB", "RGBA", "P"))


def deep_png(samples):
    height, width, channels = samples.shape
    chunks = {
        b"IHDR": struct.pack(">2I5B", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4) for kind, data in chunks.items()
    )


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_16_bits(channels):
    samples = np.random.default_rng(0).integers(0, 2**16, (5, 6, channels), np.uint16)
    np.testing.assert_array_equal(decoded(deep_png(samples)), planes(samples), strict=True)
    grey, alpha = decoded(deep_png(samples), "GRAY_ALPHA")
    np.testing.assert_allclose(
        grey, samples[..., :3] @ [0.2989, 0.587, 0.1141] if channels > 2 else samples[..., 0], atol=4
    )
    np.testing.assert_array_equal(alpha, 65535 if channels % 2 else samples[..., -1])


@pytest.mark.parametrize("stored", ["L", "RGB", "CMYK"])
def test_jpeg(stored):
    contents = saved(picture(stored).resize((33, 21)), "JPEG")
    image = Image.open(BytesIO(contents))
    np.testing.assert_array_equal(decoded(contents), 255 - planes(image) if stored == "CMYK" else planes(image))
    np.testing.assert_array_equal(decoded(contents, "RGB"), planes(image.convert("RGB")))
    assert abs(decoded(contents, "GRAY") - planes(image.convert("RGB").convert("F"))).mean() < 1
    with pytest.raises(RuntimeError, match="alpha"):
        decoded(contents, "RGBA")


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    contents = saved(picture("RGB"), format, exif=exif)
    image = Image.open(BytesIO(contents))
    np.testing.assert_array_equal(decoded(contents), planes(image))
    np.testing.assert_array_equal(decoded(contents, "RGB", True), planes(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("stored", ["RGB", "RGBA"])
def test_webp(stored):
    contents = saved(image := picture(stored), "WEBP", lossless=True, exact=True)
    np.testing.assert_array_equal(decoded(contents), planes(image))
    for mode in "RGB", "RGBA":
        np.testing.assert_array_equal(decoded(contents, mode), planes(image.convert(mode)))


def test_gif_frames_are_laid_over_each_other():
    frames = [picture("RGB").quantize(16) for _ in range(3)]
    frames[1].paste(3, (2, 1, 6, 4))
    frames[2].paste(5, (4, 3, 9, 6))
    wanted = [planes(frame.convert("RGB")) for frame in frames]
    np.testing.assert_array_equal(decoded(saved(frames[0], "GIF", save_all=True, append_images=frames[1:])), wanted)
    large = picture("RGB").resize((40, 30)).quantize(64)  # which is interlaced
    np.testing.assert_array_equal(decoded(saved(large, "GIF")), planes(large.convert("RGB")))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "BMP"])
@pytest.mark.parametrize("share", [0, 0.1, 0.8])
def test_a_truncated_file_is_refused(format, share):
    contents = saved(picture("RGB"), format)
    with pytest.raises(RuntimeError, match=r"decode_\w+: expected"):
        decoded(contents[: int(len(contents) * share)])


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_writing(mode, tmp_path):
    image = picture(mode)
    pixels = torch.tensor(planes(image))
    io.write_png(pixels, tmp_path / "a.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), image)
    assert io.decode_image(tmp_path / "a.png").equal(pixels)
    io.write_jpeg(pixels, tmp_path / "a.jpg", 90)
    assert bytes(io.read_file(tmp_path / "a.jpg").tolist()) == saved(image, "JPEG", quality=90)


def test_bad_arguments_leave_a_file_alone(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    for call in (
        lambda: io.write_file(path, torch.zeros(3)),
        lambda: io.write_png(torch.zeros(3, 2, 2), path),
        lambda: io.write_jpeg(torch.zeros(4, 2, 2, dtype=torch.uint8), path),
        lambda: io.read_file(tmp_path / "missing"),
    ):
        with pytest.raises(RuntimeError, match=r"expected|No such file"):
            call()
    assert path.read_bytes() == b"old"
