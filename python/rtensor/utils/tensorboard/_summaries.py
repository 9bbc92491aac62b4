"""TensorBoard's messages for each kind of data."""

from __future__ import annotations

import io
import struct
import wave
import zlib
from typing import Any

from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.pr_curve import metadata as pr_curve_metadata

import rtensor
from rtensor import Tensor

_IMAGES_IN_A_ROW = 8


def on_host(data: Any) -> Tensor:
    if isinstance(data, Tensor):
        return data.detach().cpu()
    return rtensor.tensor(data, dtype=None if hasattr(data, "dtype") else rtensor.float64, device="cpu")


def _bytes(tensor: Tensor) -> bytes:
    return bytes(tensor.contiguous().reshape(-1).view(rtensor.uint8).tolist())


def _tensor(values: Tensor) -> Any:
    field, dtype = ("double_val", "DT_DOUBLE") if values.dtype is rtensor.float64 else ("float_val", "DT_FLOAT")
    shape = {"dim": [{"size": size} for size in values.shape]}
    return TensorProto(dtype=dtype, tensor_shape=shape, **{field: values.reshape(-1).tolist()})


def _plugin(name: str) -> Any:
    return SummaryMetadata(plugin_data={"plugin_name": name})


def scalar(tag: str, value: Any, new_style: bool = False, double_precision: bool = False) -> Any:
    if (number := on_host(value)).numel() != 1:
        raise ValueError(f"add_scalar: expected one number, got shape {list(number.shape)}")
    if not new_style:
        return Summary.Value(tag=tag, simple_value=float(number))
    number = number.reshape(()).to(rtensor.float64 if double_precision else rtensor.float32)
    return Summary.Value(tag=tag, tensor=_tensor(number), metadata=_plugin("scalars"))


def text(tag: str, string: str) -> Any:
    tensor = TensorProto(dtype="DT_STRING", string_val=[string.encode()], tensor_shape={"dim": [{"size": 1}]})
    return Summary.Value(tag=f"{tag}/text_summary", tensor=tensor, metadata=_plugin("text"))


def _edges(values: Tensor, bins: Any) -> Tensor:
    if not isinstance(bins, str | int):
        return on_host(bins).double()
    if bins == "tensorflow":
        steps = 1e-12 * 1.1 ** rtensor.arange(774, dtype=rtensor.float64, device="cpu")  # up to 1e20
        return rtensor.cat([-steps.flip(0), steps.new_zeros(1), steps])
    if isinstance(bins, str) or bins < 1:
        raise ValueError(f"add_histogram: expected 'tensorflow', a count or edges as bins, got {bins!r}")
    low, high = float(values.min()), float(values.max())
    margin = 0.5 * (low == high)
    return rtensor.linspace(low - margin, high + margin, bins + 1, dtype=rtensor.float64, device="cpu")


def histogram(tag: str, data: Any, bins: Any, max_bins: int | None) -> Any:
    values = on_host(data).double().reshape(-1)
    edges = _edges(values, bins) if values.numel() else values
    if not values.numel() or not (inside := values[(values >= edges[0]) & (values <= edges[-1])]).numel():
        raise ValueError("add_histogram: expected values within the bins, got none")
    places = (rtensor.searchsorted(edges, inside, right=True) - 1).clamp_(max=len(edges) - 2)
    if max_bins is not None and len(edges) - 1 > max_bins:
        merged = (len(edges) - 1) // max_bins
        places, edges = places // merged, rtensor.cat([edges[:-1:merged], edges[-1:]])
    # A bucket has only its right edge, so an empty one comes first.
    first, last = int(places.min()), int(places.max())
    buckets = {"bucket": [0, *(places - first).bincount().tolist()], "bucket_limit": edges[first : last + 2].tolist()}
    sums = {"sum": float(values.sum()), "sum_squares": float(values.dot(values))}
    histo = HistogramProto(min=float(values.min()), max=float(values.max()), num=len(values), **sums, **buckets)
    return Summary.Value(tag=tag, histo=histo)


def _png(pixels: Tensor) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = pixels.shape
    header = struct.pack(">2I5B", width, height, 8, 2 if channels == 3 else 6, 0, 0, 0)
    rows = rtensor.cat([pixels.new_zeros(height, 1), pixels.reshape(height, -1)], 1)  # each starts with its filter
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(_bytes(rows))), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def image(tag: str, data: Any, dataformats: str) -> Any:
    images, axes = on_host(data), dataformats.upper()
    if not ({*"HW"} <= {*axes} <= {*"NHWC"} and len({*axes}) == len(axes) == images.ndim):
        raise ValueError(f"add_image: expected dimensions {dataformats!r}, got shape {list(images.shape)}")
    for axis in sorted({*"NC"} - {*axes}):
        images, axes = images[None], axis + axes
    images = images.permute([axes.index(axis) for axis in "NHWC"])
    count, height, width, channels = images.shape
    if channels not in (1, 3, 4) or not images.numel():
        raise ValueError(f"add_image: expected pixels of 1, 3 or 4 channels, got NHWC of {list(images.shape)}")
    if images.dtype is not rtensor.uint8:
        images = (images.float() * 255).clamp_(0, 255).to(rtensor.uint8)
    columns, channels = min(count, _IMAGES_IN_A_ROW), max(channels, 3)
    images = rtensor.cat([images, images.new_zeros(-count % columns, *images.shape[1:])]).expand(-1, -1, -1, channels)
    grid = images.reshape(-1, columns, height, width, channels).transpose(1, 2).reshape(-1, columns * width, channels)
    size = {"height": grid.shape[0], "width": grid.shape[1], "colorspace": channels}
    return Summary.Value(tag=tag, image=Summary.Image(**size, encoded_image_string=_png(grid)))


def audio(tag: str, data: Any, sample_rate: int) -> Any:
    if (samples := on_host(data).squeeze()).ndim != 1:
        raise ValueError(f"add_audio: expected one channel, got shape {list(samples.shape)}")
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, sample_rate, 0, "NONE", ""))
        sound.writeframes(_bytes((samples.float().clamp(-1, 1) * 32767).to(rtensor.int16)))
    facts = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples), "content_type": "audio/wav"}
    return Summary.Value(tag=tag, audio=Summary.Audio(**facts, encoded_audio_string=file.getvalue()))


def pr_curve(tag: str, labels: Any, predictions: Any, count: int, weights: Any) -> Any:
    count, truth = min(count, 127), on_host(labels).double().reshape(-1)
    places = (on_host(predictions).reshape(-1) * (count - 1)).long().clamp_(0, count - 1)
    weight = 1 if weights is None else on_host(weights).double().reshape(-1)
    hits, alarms = (places.bincount(part * weight, count).flip(0).cumsum(0).flip(0) for part in (truth, 1 - truth))
    precision, recall = hits / (hits + alarms).clamp(min=1e-7), hits / hits[0].clamp(min=1e-7)
    curves = rtensor.stack([hits, alarms, alarms[0] - alarms, hits[0] - hits, precision, recall]).float()
    metadata = pr_curve_metadata.create_summary_metadata("", "", count)
    return Summary.Value(tag=tag, tensor=_tensor(curves), metadata=metadata)


def hparams(values: dict[str, Any], metrics: dict[str, Any], domains: dict[str, list[Any]]) -> list[Any]:
    """The messages that describe an experiment, start its one session and end it."""
    if unknown := domains.keys() - values.keys():
        raise ValueError(f"add_hparams: expected domains of hyperparameters, got one of {min(unknown)!r}")
    experiment = api_pb2.Experiment(metric_infos=[{"name": {"tag": name}} for name in metrics])
    start = plugin_data_pb2.SessionStartInfo()
    for name, value in values.items():
        if isinstance(value, bool):
            start.hparams[name].bool_value, kind = value, api_pb2.DATA_TYPE_BOOL
        elif isinstance(value, str):
            start.hparams[name].string_value, kind = value, api_pb2.DATA_TYPE_STRING
        elif value is not None:
            start.hparams[name].number_value, kind = float(value), api_pb2.DATA_TYPE_FLOAT64
        else:
            continue
        info = experiment.hparam_infos.add(name=name, type=kind)
        if name in domains:
            info.domain_discrete.extend(domains[name])
    end = plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    return [
        Summary.Value(
            tag=f"_hparams_/{field}",
            metadata=hparams_metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**{field: message})),
        )
        for field, message in {"experiment": experiment, "session_start_info": start, "session_end_info": end}.items()
    ]
