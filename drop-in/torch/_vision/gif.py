"""The frames of a GIF. Pillow decompresses them, but would lay one over another by other rules than torchvision's."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator

from PIL import Image

SIGNATURES = b"GIF87a", b"GIF89a"
_EXTENSION, _FRAME, _END, _CONTROL = b"!", b",", b";", b"\xf9"
_TO_BACKGROUND = 2


def frames(contents: bytes) -> Iterator[Image.Image]:
    """Each whole picture, in RGB."""
    file = io.BytesIO(contents)

    def read(count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise EOFError("the file is truncated")
        return data

    def palette(flags: int) -> bytes:
        return read(6 << (flags & 7)) if flags & 0x80 else b""

    def blocks() -> bytes:
        """A run of blocks, each with its length."""
        start = file.tell()
        while read(read(1)[0]):
            pass
        return contents[start : file.tell()]

    signature, width, height, flags, background = struct.unpack("<6sHHBBx", read(13))
    if signature not in SIGNATURES:
        raise ValueError("it is not a GIF")
    shared = palette(flags)
    colour = tuple(shared[3 * background : 3 * background + 3].ljust(3, b"\0"))
    canvas, control, transparent = None, 0, 0
    while (kind := read(1)) != _END:
        if kind == _EXTENSION:
            label, data = read(1), blocks()
            if label == _CONTROL:
                control, transparent = data[1], data[4]
            continue
        if kind != _FRAME:
            raise ValueError(f"it has a block of the unknown kind {kind!r}")
        left, top, columns, rows, flags = struct.unpack("<4HB", read(9))
        colours, bits = palette(flags) or shared, read(1)[0]
        frame = Image.frombytes("P", (columns, rows), blocks(), "gif", bits, bool(flags & 0x40), -1)
        frame.putpalette(colours)
        if control & 1:
            frame.info["transparency"] = transparent
        if canvas is None:
            width, height = max(width, columns), max(height, rows)
        is_cleared = (control >> 2) & 7 == _TO_BACKGROUND
        canvas = Image.new("RGB", (width, height), colour) if canvas is None or is_cleared else canvas.copy()
        frame = frame.convert("RGBA")
        canvas.paste(frame, (left, top), frame)
        yield canvas
        control = 0
