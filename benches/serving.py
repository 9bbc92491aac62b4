#!/usr/bin/env python3
"""Times pretrained models under `compile`, as their libraries load them, beside their exports to ONNX Runtime."""

import argparse
import io
import json
import os
import subprocess
import sys
import time

import numpy as np
from libraries import MINILM, ask

ROUNDS, CALLS = 12, 3


def minilm(texts, tokens):
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModel.from_pretrained(MINILM)

        def forward(self, ids):
            return self.model(ids).last_hidden_state

    return Encoder(), np.random.default_rng(0).integers(1000, 30000, (texts, tokens))


def resnet(images):
    import timm

    pixels = np.random.default_rng(0).standard_normal((images, 3, 224, 224), np.float32)
    return timm.create_model("resnet50.a1_in1k", pretrained=True), pixels


WORKLOADS = {
    "MiniLM, 1 text of 16 tokens": lambda: minilm(1, 16),
    "MiniLM, 8 texts of 64": lambda: minilm(8, 64),
    "ResNet-50, 1 image": lambda: resnet(1),
    "ResNet-50, 8 images": lambda: resnet(8),
}


def runner(engine, name):
    import torch

    model, array = WORKLOADS[name]()
    model, x = model.eval(), torch.tensor(array)
    if engine != "onnx":
        model = torch.compile(model, disable=engine == "eager")
        return torch.inference_mode()(lambda: model(x).numpy())
    import onnxruntime

    file, options = io.BytesIO(), onnxruntime.SessionOptions()
    torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    return lambda: session.run(None, {"x": array})[0]


def serve(engine, name):
    """For each line that it reads: the best seconds of a few calls, and some of the result."""
    channel, sys.stdout = sys.stdout, sys.stderr
    run = runner(engine, name)
    for _ in sys.stdin:
        times = []
        for _ in range(CALLS):
            start = time.perf_counter()
            result = run()
            times.append(time.perf_counter() - start)
        print(json.dumps([min(times), result.ravel()[:200].tolist()]), file=channel, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has PyTorch, the libraries, onnx and onnxruntime")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(*options.serve)
    print(f"{'milliseconds':30}{'eager':>10}{'compiled':>10}{'ONNX':>10}{'ratio':>7}")
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    for name in WORKLOADS:
        engines = [("eager", sys.executable), ("compiled", sys.executable), ("onnx", options.peers)]
        workers = [subprocess.Popen([python, __file__, "--serve", engine, name], **pipes) for engine, python in engines]
        try:
            runs = list(zip(*([ask(worker) for worker in workers] for _ in range(ROUNDS)), strict=True))
        finally:
            for worker in workers:
                worker.kill()
        if not np.allclose(runs[1][-1][1], runs[2][-1][1], rtol=1e-2, atol=1e-3):
            sys.exit(f"{name}: the result differs from ONNX Runtime's")
        best = [min(seconds for seconds, _ in side) for side in runs]
        print(f"{name:30}{''.join(f'{seconds * 1e3:10.1f}' for seconds in best)}{best[1] / best[2]:7.2f}", flush=True)


if __name__ == "__main__":
    main()
