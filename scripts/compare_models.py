"""Compares every model type of transformers, and a model of each family of timm, with PyTorch.

    python scripts/compare_models.py record answers.jsonl   # under a Python that has PyTorch
    python scripts/compare_models.py check answers.jsonl    # under one that has the drop-in

Recording looks for a small configuration and inputs that run, and keeps a digest of each result. A model, or a use of
one, that fails under PyTorch is left out. Recording again tries only the models that the file lacks.
"""

import argparse
import collections
import contextlib
import gc
import json
import multiprocessing
import random
import re
import resource
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tiny_models
import transformers
from tiny_models import Recipe, torch

# Every recipe is tried under the first limit. Only a few of those that exceed it are worth a try under the second.
PARAMETER_LIMITS = (6_000_000, 140_000_000)
MEMORY_LIMIT = 8 << 30
CPU_SECONDS = 30
QUICK_SECONDS = 0.15
TOLERANCE = 1e-3

Digests = dict[str, list[Any]]
Inputs = dict[str, Any]


def digest(tensor: Any) -> list[Any]:
    """The dtype and shape, how many elements are masked or not finite, the root mean square, and three projections."""
    values = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).detach().double().numpy().ravel()
    ordinary = np.abs(values) < 1e30
    values = np.where(ordinary, values, 0)
    root = np.sqrt(max(1, values.size))
    projections = [tiny_models.noise(name, values.size) @ values for name in "abc"]
    numbers = [float(f"{number / root:.7g}") for number in (np.linalg.norm(values), *projections)]
    return [*layout(tensor), int((~ordinary).sum()), *numbers]


def layout(tensor: Any) -> list[Any]:
    return [f"{tensor.dtype}{list(tensor.shape)}".rpartition(".")[2]]


def outline(tensor: Any) -> list[Any]:
    return [*layout(tensor), bool(tensor.isnan().any())]


def tensors_in(value: Any, path: str = "output") -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors_in(item, f"{path}.{key}")


def differentiate(model: Any, output: Any, summary: Callable[[Any], list[Any]] = digest) -> Digests:
    outputs = dict(tensors_in(output))
    if not outputs:
        raise ValueError("the model returned no tensor")
    model.zero_grad()
    terms = [
        (x.clamp(-1e4, 1e4) * tiny_models.floats(k, *x.shape)).sum() for k, x in outputs.items() if x.requires_grad
    ]
    if terms:
        torch.autograd.backward(terms)
    gradients = {f"gradient.{name}": p.grad for name, p in model.named_parameters() if p.grad is not None}
    return {name: summary(tensor) for name, tensor in (outputs | gradients).items()}


# The uses of a model. Those that change it come last.


def forward(model: Any, inputs: Inputs) -> Digests:
    state = {f"state.{name}": layout(tensor) for name, tensor in model.state_dict().items()}
    return state | differentiate(model, model(**inputs))


def image_features(model: Any, inputs: Inputs) -> Digests:
    return differentiate(model, model.get_image_features(**inputs))


def audio_features(model: Any, inputs: Inputs) -> Digests:
    return differentiate(model, model.get_audio_features(**inputs))


def reload(model: Any, inputs: Inputs) -> Digests:
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        model.save_pretrained(folder)
        loaded, report = type(model).from_pretrained(folder, output_loading_info=True)
        output = loaded(**inputs)
    if report["missing_keys"]:
        raise ValueError(f"{sorted(report['missing_keys'])} were drawn afresh")
    return {name: digest(tensor) for name, tensor in tensors_in(output)}


def generate(model: Any, inputs: Inputs) -> Digests:
    prompt = {name: tensor for name, tensor in inputs.items() if name != "decoder_input_ids"}
    output = model.generate(
        **prompt, max_new_tokens=3, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    return {name: digest(tensor) for name, tensor in tensors_in(output)}


def train(model: Any, inputs: Inputs) -> Digests:
    """Dropout draws the engine's own numbers, so this compares only shapes, and whether there is a NaN."""
    found = differentiate(model, model.train()(**inputs), outline)
    outputs = {name: value for name, value in found.items() if name.startswith("output")}
    return outputs | {"any NaN": [any(value[1] for value in found.values())]}


def bfloat16(model: Any, inputs: Inputs) -> Digests:
    """Rounding differs too much to compare values."""
    narrow = {name: x.bfloat16() if x.is_floating_point() else x for name, x in inputs.items()}
    return differentiate(model, model.eval().bfloat16()(**narrow), outline)


USES = {use.__name__: use for use in (forward, image_features, audio_features, reload, generate, train, bfloat16)}
METHODS = {"image_features": "get_image_features", "audio_features": "get_audio_features"}


def draw_from_numpy() -> None:
    """Models that add noise, or keep random buffers, then compute the same under every engine."""

    def replace(name: str, transform: Callable[[Any], Any]) -> None:
        original = getattr(torch, name)

        def draw(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            result.detach().copy_(transform(tiny_models.floats("draw", *result.shape)))
            return result

        setattr(torch, name, draw)

    for suffix in ("", "_like"):
        replace(f"randn{suffix}", lambda x: x)
        replace(f"rand{suffix}", lambda x: x / 3.5 + 0.5)


def run(use: str, model: Any, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    inputs = tiny_models.inputs(model, getattr(model, METHODS.get(use, "forward")), shapes)
    random.seed(0)
    transformers.set_seed(0)
    start = time.process_time()
    return {"shapes": shapes, "digests": USES[use](model, inputs), "seconds": round(time.process_time() - start, 3)}


def describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {' '.join(str(error).split()):.200} ({Path(frame.filename).name}:{frame.lineno})"


# Recording


class TooLarge(Exception):
    pass


class NoInputs(Exception):
    pass


def build_within(limit: int, name: str, recipe: Recipe) -> Any:
    """Stops at the parameter that passes the limit, before its memory is touched."""
    seen: dict[int, Any] = {}

    def count(module: Any, name: str, parameter: Any) -> None:
        nonlocal limit
        if parameter is not None and id(parameter) not in seen:
            seen[id(parameter)] = parameter
            limit -= parameter.numel()
        if limit < 0:
            raise TooLarge

    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.nn.modules.module.register_module_parameter_registration_hook(count))
        if name.startswith("timm/"):  # Drawing the weights takes most of the time, and they are all set afterwards.
            draws = [(torch.nn.init, "trunc_normal_"), *((torch.Tensor, f) for f in ("uniform_", "normal_", "erfinv_"))]
            for owner, function in draws:
                stack.enter_context(mock.patch.object(owner, function, lambda tensor, *args, **kwargs: tensor))
        return tiny_models.build(name, recipe)


def run_any_inputs(use: str, model: Any) -> dict[str, Any]:
    errors = []
    for shapes in tiny_models.shapes_to_try(model, getattr(model, METHODS.get(use, "forward"))):
        try:
            return run(use, model, shapes)
        except Exception as error:
            errors.append(describe(error))
    raise NoInputs(errors[0] if errors else "it takes none of the usual ones")


def record(name: str, uses: list[str]) -> dict[str, Any]:
    recipes, problems = list(tiny_models.recipes(name)), []
    for limit, tries in zip(PARAMETER_LIMITS, (None, 4), strict=True):
        for recipe in recipes[:tries]:
            try:
                model = build_within(limit, name, recipe)
                results = {"forward": run_any_inputs("forward", model)}
            except TooLarge:
                continue
            except Exception as error:
                unfit = isinstance(error, NoInputs)
                problems.append(f"needs other inputs: {error}" if unfit else f"does not build: {describe(error)}")
                recipes.remove(recipe)
                continue
            # Further uses of a slow model cost much and show little that smaller ones do not.
            for use in uses[1:] if results["forward"]["seconds"] < QUICK_SECONDS else ():
                with contextlib.suppress(Exception):
                    shapes = results["forward"]["shapes"]
                    results[use] = run_any_inputs(use, model) if use in METHODS else run(use, model, shapes)
            return {"recipe": recipe, "results": results}
    return {"problem": problems[0] if problems else "too large" if recipes else "has no model of its own"}


# Checking


def differences(expected: Digests, actual: Digests) -> Iterator[str]:
    if missing := expected.keys() ^ actual.keys():
        yield f"only one engine has {min(missing)}"
        return
    # A gradient that is 0 in theory, such as that of a key's bias, holds rounding errors of the others' size.
    sizes = [value[2] for name, value in expected.items() if name.startswith("gradient") and len(value) > 2]
    floor = 1e-3 * max(sizes, default=0) + 1e-30
    for name, want in expected.items():
        got = actual[name]
        if want[:2] != got[:2]:
            yield f"{name} is {got[:2]}, not {want[:2]}"
        elif len(want) > 2:
            scale = max(map(abs, want[2:])) + (floor if name.startswith("gradient") else 1e-6)
            error = max(abs(a - b) for a, b in zip(want[2:], got[2:], strict=True))
            if error > TOLERANCE * scale:
                yield f"{name} is off by {error / scale:.1e} of its size"


def check(name: str, uses: list[str], answer: dict[str, Any], verbose: bool) -> dict[str, Any]:
    """What is wrong in each use, if anything, and how long the first took."""
    model, problems, seconds = tiny_models.build(name, Recipe(*answer["recipe"])), {}, 0
    for use in uses:
        if expected := answer["results"].get(use):
            try:
                actual = run(use, model, expected["shapes"])
                found = list(differences(expected["digests"], actual["digests"]))
                seconds = seconds or actual["seconds"]
            except Exception as error:
                found = [traceback.format_exc() if verbose else describe(error)]
            problems[use] = (
                "\n    ".join(found) if verbose or len(found) < 2 else f"{found[0]}, and {len(found) - 1} more"
            )
    return {"problems": problems, "seconds": seconds}


def in_child(function: Callable[..., dict[str, Any]], *args: Any) -> dict[str, Any]:
    """Forks, so that the libraries are imported once, and a crash or an oversized model costs only its own result."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        try:
            sender.send(function(*args))
        except Exception as error:
            sender.send({"problem": f"does not build: {describe(error)}"})

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    sender.close()
    try:
        return dict(receiver.recv()) if receiver.poll(20 * CPU_SECONDS) else {"problem": "hangs"}
    except EOFError:
        return {"problem": "crashes or runs out of time"}
    finally:
        child.kill()
        child.join()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["record", "check"])
    parser.add_argument("answers", type=Path)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the names that match, such as timm/resnet")
    parser.add_argument("--sample", type=int, metavar="N", help="only N of them, the same on every run")
    parser.add_argument("--uses", nargs="*", choices=list(USES)[1:], default=list(USES)[1:], help="besides `forward`")
    parser.add_argument("--float64", action="store_true", help="tells rounding from a fault; give it to both modes")
    parser.add_argument("-v", action="store_true", help="print every difference, and whole tracebacks")
    args = parser.parse_args()
    if ("rtensor" in sys.modules) != (args.mode == "check"):
        parser.error("record under PyTorch, and check under the drop-in")
    uses = [use for use in USES if use == "forward" or use in args.uses]

    answers = {}
    if args.mode == "check" or args.answers.exists():
        answers = {answer["name"]: answer for answer in map(json.loads, args.answers.read_text().splitlines())}
    names = [name for name in (answers if args.mode == "check" else tiny_models.names()) if re.search(args.k, name)]
    if args.sample:
        names = sorted(random.Random(0).sample(names, min(args.sample, len(names))))

    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64 if args.float64 else torch.float32)
    draw_from_numpy()
    # One model here makes the imports that every child would otherwise repeat.
    model = tiny_models.build("transformers/llama", Recipe("AutoModelForCausalLM", "small"))
    for use in {"forward", "reload", "generate"}.intersection(uses):
        run(use, model, {"input_ids": (2, 12)})
    gc.freeze()

    tried, passed = collections.Counter[str](), collections.Counter[str]()
    for name in names:
        library = name.partition("/")[0]
        if args.mode == "record":
            if "results" in answers.get(name, {}):
                continue
            answer = in_child(record, name, uses)
            with args.answers.open("a") as file:
                print(json.dumps({"name": name, **answer}), file=file)
            print(name, answer.get("problem") or " ".join([*answer["recipe"], *answer["results"]]), flush=True)
        elif "results" in (answer := answers[name]):
            outcome = in_child(check, name, uses, answer, args.v)
            problems = outcome.get("problems") or {"forward": outcome["problem"]}
            for use, problem in problems.items():
                tried[f"{library} {use}"] += 1
                passed[f"{library} {use}"] += not problem
                if problem:
                    print(f"FAIL {name} {use}: {problem}", flush=True)
            if not any(problems.values()):
                theirs = answer["results"]["forward"]["seconds"]
                print(f"ok   {name} ({outcome['seconds']} s, PyTorch {theirs} s)", flush=True)
    for kind in sorted(tried):
        print(f"{kind}: {passed[kind]} of {tried[kind]} agree")
    return int(args.mode == "check" and (not tried or passed != tried))


if __name__ == "__main__":
    sys.exit(main())
