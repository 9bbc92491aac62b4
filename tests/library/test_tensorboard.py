"""TensorBoard's own reader reads back what was logged."""

import io

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import rtensor as rt
from rtensor.utils.tensorboard import SummaryWriter


def test_each_kind_of_data(tmp_path):
    images = rt.arange(24, dtype=rt.uint8).reshape(2, 3, 2, 2)
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", rt.tensor(0.5, requires_grad=True), 3)
        writer.add_scalar("exact", 0.1, new_style=True, double_precision=True)
        writer.add_scalars("both", {"a": np.float32(1)})
        writer.add_histogram("counts", np.array([0, 1, 1, 4]), bins=2)
        writer.add_histogram("spread", rt.tensor([-1.0, 0, 5]), max_bins=30)
        writer.add_images("grid", images)
        writer.add_figure("figure", Figure((1, 1), 20))
        writer.add_text("note", "héllo")
        writer.add_audio("sound", rt.zeros(1, 5))
        writer.add_pr_curve("curve", rt.tensor([0, 1]), rt.tensor([0.2, 0.9]), num_thresholds=3)
        writer.add_hparams({"lr": 0.1, "kind": "a", "on": True}, {"score": 2}, {"kind": ["a", "b"]}, "run")
        writer.add_embedding(rt.eye(2), ["x", "y"])
    log, both, run = (EventAccumulator(str(tmp_path / name)).Reload() for name in ("", "both_a", "run"))
    assert [(event.step, event.value) for event in log.Scalars("loss")] == [(3, 0.5)]
    assert (both.Scalars("both")[0].value, run.Scalars("score")[0].value) == (1, 2)
    assert len(run.PluginTagToContent("hparams")) == 3
    counts, spread = (log.Histograms(tag)[0].histogram_value for tag in ("counts", "spread"))
    assert (counts.bucket, counts.bucket_limit, sum(spread.bucket)) == ([0, 3, 1], [0, 2, 4], 3)
    grid = np.asarray(Image.open(io.BytesIO(log.Images("grid")[0].encoded_image_string)))
    assert grid.tolist() == rt.cat(list(images), 2).permute(1, 2, 0).tolist()
    assert log.Images("figure")[0].width == 20 and log.Audio("sound")[0].length_frames == 5
    exact, note, curve = (
        make_ndarray(log.Tensors(tag)[0].tensor_proto) for tag in ("exact", "note/text_summary", "curve")
    )
    assert exact == 0.1 and note[0].decode() == "héllo" and curve[4].tolist() == [0.5, 1, 0]
    assert (tmp_path / "00000/default/metadata.tsv").read_text() == "x\ny\n"
