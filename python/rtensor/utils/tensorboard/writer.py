"""The writer of event files."""

from __future__ import annotations

import atexit
import os
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.summary.writer.event_file_writer import EventFileWriter

import rtensor
from rtensor.utils.tensorboard import _summaries

__all__ = ["SummaryWriter"]

_Step = int | None
_Time = float | None


class SummaryWriter:
    """Writes event files in the background. Data may be tensors, arrays or numbers, and `walltime` defaults to now.

    Args:
        log_dir: By default, `runs/` and then the time, the host's name and `comment`.
        purge_step: TensorBoard hides what earlier files in the folder have from this step on.
        max_queue: How many events may wait to be written.
        flush_secs: How often they are flushed.
        filename_suffix: What ends the name of each file.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: _Step = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        default = os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self.log_dir = os.fspath(log_dir) if log_dir else default
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, Any] = {}
        file = self._file("")
        if purge_step is not None:
            file.add_event(Event(wall_time=time.time(), step=purge_step, file_version="brain.Event:2"))
            file.add_event(Event(wall_time=time.time(), step=purge_step, session_log={"status": SessionLog.START}))

    def _file(self, run: str) -> Any:
        if not self._files:
            atexit.register(self.close)  # the writing thread would not be waited for
        if run not in self._files:
            self._files[run] = EventFileWriter(os.path.join(self.log_dir, run), *self._options)
        return self._files[run]

    def _add(self, value: Any, step: _Step, walltime: _Time, run: str = "") -> None:
        moment = time.time() if walltime is None else walltime
        self._file(run).add_event(Event(wall_time=moment, step=int(step or 0), summary=Summary(value=[value])))

    def get_logdir(self) -> str:
        """The folder of the event files."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a number. With `new_style` it is stored as a tensor, which may have `double_precision`."""
        self._add(_summaries.scalar(tag, scalar_value, new_style, double_precision), global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: dict[str, Any], global_step: _Step = None, walltime: _Time = None
    ) -> None:
        """Log several numbers for one chart, each in a run of its own."""
        for tag, value in tag_scalar_dict.items():
            self._add(_summaries.scalar(main_tag, value), global_step, walltime, f"{main_tag.replace('/', '_')}_{tag}")

    def add_text(self, tag: str, text_string: str, global_step: _Step = None, walltime: _Time = None) -> None:
        """Log Markdown."""
        self._add(_summaries.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: _Step = None,
        bins: Any = "tensorflow",
        walltime: _Time = None,
        max_bins: int | None = None,
    ) -> None:
        """Log a distribution. `bins` is a count, the edges, or "tensorflow" for edges that grow by a tenth."""
        self._add(_summaries.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "CHW"
    ) -> None:
        """Log an image of `uint8`, or of values from 0 to 1."""
        self._add(_summaries.image(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None, dataformats: str = "NCHW"
    ) -> None:
        """Log a batch of images as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: _Step = None, close: bool = True, walltime: _Time = None
    ) -> None:
        """Log a matplotlib figure, or a list of them, and by default close it."""
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        images = []
        for each in figure if isinstance(figure, list) else [figure]:
            pixels, (width, height) = FigureCanvasAgg(each).print_to_buffer()  # type: ignore[no-untyped-call]
            images.append(rtensor.frombuffer(pixels, dtype=rtensor.uint8).reshape(height, width, 4)[..., :3])
            if close:
                pyplot.close(each)
        self.add_image(tag, rtensor.stack(images), global_step, walltime, "NHWC")

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: _Step = None, sample_rate: int = 44100, walltime: _Time = None
    ) -> None:
        """Log one channel of samples from -1 to 1."""
        self._add(_summaries.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: _Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: _Time = None,
    ) -> None:
        """Log precision against recall, for labels of 0 or 1 and probabilities."""
        self._add(_summaries.pr_curve(tag, labels, predictions, num_thresholds, weights), global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: dict[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: _Step = None,
    ) -> None:
        """Log hyperparameters and the metrics that they gave, in a run of their own."""
        values = _summaries.hparams(hparam_dict, metric_dict, hparam_domain_discrete or {})
        values += [_summaries.scalar(name, value) for name, value in metric_dict.items()]
        run = run_name or str(time.time())
        for value in values:
            self._add(value, global_step, None, run)
        self._files.pop(run).close()

    def add_embedding(
        self, mat: Any, metadata: Sequence[Any] | None = None, *, global_step: _Step = None, tag: str = "default"
    ) -> None:
        """Log the rows of a matrix for the projector, each with a label if `metadata` has those."""
        rows, step = _summaries.on_host(mat), f"{int(global_step or 0):05}"
        if rows.ndim != 2 or (metadata is not None and len(metadata) != len(rows)):
            raise ValueError(f"add_embedding: expected a matrix and a label for each row, got shape {list(rows.shape)}")
        lines = {"tensor": ["\t".join(map(str, row)) for row in rows.tolist()]}
        if metadata is not None:
            lines["metadata"] = list(map(str, metadata.tolist() if hasattr(metadata, "tolist") else metadata))
        folder = Path(step, quote(tag, safe=""))
        (self.log_dir / folder).mkdir(parents=True, exist_ok=True)
        for kind, text in lines.items():
            (self.log_dir / folder / f"{kind}.tsv").write_text("\n".join(text) + "\n", encoding="utf-8")
        paths = {f"{kind}_path": str(folder / f"{kind}.tsv") for kind in lines}
        with Path(self.log_dir, "projector_config.pbtxt").open("a", encoding="utf-8") as config:
            config.write(str(ProjectorConfig(embeddings=[{"tensor_name": f"{tag}:{step}", **paths}])))

    def flush(self) -> None:
        """Wait until all that has been logged is in the files."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Flush and close the files. Logging again starts new ones."""
        atexit.unregister(self.close)
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
