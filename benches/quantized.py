#!/usr/bin/env python3
"""SmolLM2-135M under `quantize_`, through transformers: its accuracy, its speed beside PyTorch's, and its memory."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOPICS = ["execmodel", "exceptions", "objects", "import", "formatstrings", "debugger", "naming", "assignment"]
TEXT_TOKENS, PROMPT, GENERATED = 256, 32, 64


def pretrained(dtype="float32"):
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=getattr(torch, dtype))


def texts():
    """Prose from Python's language reference."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    return torch.tensor([tokenizer(" ".join(topics[name].split()[:400])).input_ids[:TEXT_TOKENS] for name in TOPICS])


def divergence():
    import gguf

    def log_probabilities(model):
        return [model(ids[None]).logits.log_softmax(-1) for ids in texts()]

    exact = log_probabilities(pretrained())
    for bits in (4, 8):
        rounded, kind = pretrained(), gguf.GGMLQuantizationType[f"Q{bits}_0"]
        for weight in (x for x in rounded.parameters() if x.dim() == 2):
            weight.copy_(torch.from_numpy(gguf.dequantize(gguf.quantize(weight.numpy(), kind), kind)))
        ours = torch.quantize_(pretrained(), bits)
        weights = [x for x in ours.parameters() if x.dim() == 2]
        size = 8 * sum(x.nbytes for x in weights) / sum(x.numel() for x in weights)
        for name, model in [(f"{size:.2f} bits", ours), (f"{kind.name}, {bits}.50 bits", rounded)]:
            each = [(p.exp() * (p - q)).sum(-1).mean() for p, q in zip(exact, log_probabilities(model), strict=True)]
            print(f"KL divergence, {name}: {torch.stack(each).mean():.3g}")


def tokens_a_second(dtype, bits=None):
    model, prompt, times = pretrained(dtype), texts()[:1, :PROMPT], []
    if bits:
        torch.quantize_(model, int(bits))
    for _ in range(4):
        start = time.perf_counter()
        model.generate(prompt, min_new_tokens=GENERATED, max_new_tokens=GENERATED, do_sample=False)
        times.append(time.perf_counter() - start)
    return GENERATED / min(times)


def save(path):
    model = torch.quantize_(pretrained(), 4)
    torch.save((model.state_dict(), dict(model.named_buffers())), path)


def memory_over_file(path):
    """The growth of resident memory from loading into a model on `meta`, and generating a few tokens."""

    def resident():
        return 1024 * int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])

    config, kind = transformers.AutoConfig.from_pretrained(MODEL), transformers.LlamaForCausalLM
    before = resident()
    with torch.device("meta"):
        model = kind(config)
    state, buffers = torch.load(path)
    model.load_state_dict(state, assign=True)
    for name, buffer in buffers.items():
        owner, _, member = name.rpartition(".")
        setattr(model.get_submodule(owner), member, buffer)
    model.generate(torch.arange(4)[None], max_new_tokens=4)
    return (resident() - before) / Path(path).stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has PyTorch and transformers")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    if options.child:
        return print(json.dumps(globals()[options.child[0]](*options.child[1:])))

    def child(python, *job):
        return json.loads(subprocess.check_output([python, __file__, "--child", *job]))

    for dtype in ("float32", "bfloat16", "float16"):
        print(f"PyTorch, {dtype}: {child(options.peers, 'tokens_a_second', dtype):.1f} tokens a second", flush=True)
    for job in [("bfloat16",), ("float32", "8"), ("float32", "4"), ("bfloat16", "4")]:
        speed = child(sys.executable, "tokens_a_second", *job)
        print(f"rtensor, {' with bits='.join(job)}: {speed:.1f} tokens a second", flush=True)
    with tempfile.NamedTemporaryFile() as file:
        child(sys.executable, "save", file.name)
        print(f"resident memory over the file's size: {child(sys.executable, 'memory_over_file', file.name):.2f}")
    divergence()


if __name__ == "__main__":
    main()
