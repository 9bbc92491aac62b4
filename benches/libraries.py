#!/usr/bin/env python3
"""Times unchanged libraries on the drop-in and on PyTorch in one run, and compares their peak memory. Linux only.

Each workload has a fresh process on each side, with the default threads. The two take turns, and the idle one is
suspended. A workload whose result differs from PyTorch's counts as failed.
"""

import argparse
import json
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import time

import numpy as np

MINILM, SMOLLM = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_EMBEDDING = f"""
from sentence_transformers import SentenceTransformer
SentenceTransformer({MINILM!r}).encode("hello")
print(__import__("time").monotonic())
"""
WORDS = "the a cat dog bird sat ran flew on under over mat tree house quickly slowly yesterday garden window"


def embedding():
    from sentence_transformers import SentenceTransformer

    model, rng = SentenceTransformer(MINILM, device="cpu"), np.random.default_rng(0)
    sentences = [" ".join(rng.choice(WORDS.split(), rng.integers(5, 30))) for _ in range(128)]
    return lambda: model.encode(sentences)[:, 0]


def generation(dtype):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=dtype)
    question = [{"role": "user", "content": "Count from one to fifty in words."}]
    prompt = transformers.AutoTokenizer.from_pretrained(SMOLLM).apply_chat_template(
        question, add_generation_prompt=True, return_tensors="pt"
    )
    settings = dict(min_new_tokens=32, max_new_tokens=32, output_logits=True, return_dict_in_generate=True)
    # The first scores are compared, since a near tie in half precision may change the later words.
    return lambda: model.generate(**prompt, **settings, do_sample=False).logits[0].topk(10).values.numpy()


def transcription():
    from transformers import AutoProcessor, WhisperForConditionalGeneration

    name = "openai/whisper-tiny"
    processor, model = AutoProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(name)
    seconds = np.arange(160_000) / 16000
    sound = 0.3 * np.sin(2 * np.pi * (200 + 60 * seconds) * seconds)

    def run():
        features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
        return model.generate(features, language="en", min_new_tokens=24, max_new_tokens=24).numpy()

    return run


def classification(count):
    import timm
    import torch

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    images = torch.from_numpy(np.random.default_rng(0).standard_normal((count, 3, 224, 224), np.float32))
    return torch.inference_mode()(lambda: model(images).numpy())


def lora_step():
    import peft
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    torch.manual_seed(0)
    model = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"])).train()
    optimizer = torch.optim.AdamW([parameter for parameter in model.parameters() if parameter.requires_grad], lr=1e-4)
    tokens = torch.from_numpy(np.random.default_rng(0).integers(0, 40000, (2, 128)))

    def step():
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


WORKLOADS = {
    "MiniLM, 128 sentences": embedding,
    "SmolLM2-135M, 32 tokens, float32": lambda: generation("float32"),
    "SmolLM2-135M, 32 tokens, bfloat16": lambda: generation("bfloat16"),
    "Whisper tiny, 24 tokens": transcription,
    "ResNet-50, 1 image": lambda: classification(1),
    "ResNet-50, 8 images": lambda: classification(8),
    "LoRA step, SmolLM2-135M, 256 tokens": lora_step,
}


def serve(name):
    """For each line that it reads, one run: the seconds, the peak megabytes so far, and the result."""
    channel, sys.stdout = sys.stdout, sys.stderr
    run = WORKLOADS[name]()
    for _ in sys.stdin:
        start = time.perf_counter()
        result = run()
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([seconds, peak, np.ravel(result).tolist()]), file=channel, flush=True)


def ask(worker):
    worker.send_signal(signal.SIGCONT)
    print(file=worker.stdin, flush=True)
    if not (line := worker.stdout.readline()):
        sys.exit(f"failed; to see why, run: echo | {subprocess.list2cmdline(worker.args)}")
    worker.send_signal(signal.SIGSTOP)
    return json.loads(line)


def measure(pythons, name, rounds):
    """For each side, the best seconds and the peak megabytes; and whether their first results agree."""
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    workers = [subprocess.Popen([python, __file__, "--serve", name], **pipes) for python in pythons]
    try:
        runs = list(zip(*([ask(worker) for worker in workers] for _ in range(1 + rounds)), strict=True))
    finally:
        for worker in workers:
            worker.kill()
    ours, theirs = (np.array(side[0][2]) for side in runs)
    agree = ours.shape == theirs.shape and np.abs(ours - theirs).max() <= 0.02 * np.abs(theirs).max()
    return [min(run[0] for run in side[1:]) for side in runs], [side[-1][1] for side in runs], agree


def start_up(python, offline=True):
    """Offline, the hub's answers about a cached model take no time, and they are neither engine's."""
    env, start = os.environ | {"HF_HUB_OFFLINE": str(int(offline))}, time.monotonic()
    return (
        float(subprocess.run([python, "-c", FIRST_EMBEDDING], check=True, capture_output=True, env=env).stdout) - start
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", metavar="REGEX", default="", help="only workloads whose name matches")
    parser.add_argument("--ours", default=sys.executable, help="a Python that has the drop-in and the libraries")
    parser.add_argument("--peers", help="a Python that has PyTorch and the libraries")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    if not options.peers:
        parser.error("--peers is required")

    pythons, ratios, faults = (options.ours, options.peers), [], 0
    print(f"{'':38}{'rtensor':>10}{'PyTorch':>10}  ratio {'rtensor':>10}{'PyTorch':>10}")
    for name in filter(re.compile(options.k).search, WORKLOADS):
        (ours, theirs), peaks, agree = measure(pythons, name, options.rounds)
        ratios += [ours / theirs] * bool(agree)
        faults += not agree
        cells = f"{ours * 1e3:7.0f} ms{theirs * 1e3:7.0f} ms{ours / theirs:7.2f} {peaks[0]:7.0f} MB{peaks[1]:7.0f} MB"
        print(f"{name:38}{cells}{'' if agree else '  the results differ'}", flush=True)
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}, {faults} failed")
    if re.search(options.k, name := "Process start to first embedding"):
        start_up(options.ours, offline=False)  # fetches the model
        ours, theirs = np.min([[start_up(python) for python in pythons] for _ in range(options.rounds)], axis=0)
        print(f"{name:38}{ours * 1e3:7.0f} ms{theirs * 1e3:7.0f} ms{ours / theirs:7.2f}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
