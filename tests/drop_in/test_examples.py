"""The examples print what they print on PyTorch, with real weights from the Hugging Face hub."""

import io
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from PIL import Image


@pytest.fixture
def run(monkeypatch, capsys):
    def lines_of(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return lines_of


def test_generating(run):
    assert run("generate_text", "Once upon a time", "--tokens", 8) == [
        "Once upon a time of war, the United States was the"
    ]


def test_sampling_from_an_empty_prompt_follows_the_seed(run):
    torch.manual_seed(0)
    assert run("generate_text", "", "--tokens", 5, "--temperature", 0.8) == ["Protection: Definition of"]


@pytest.mark.parametrize("option", ["--tokens", "--temperature"])
def test_generating_refuses_negative_options(option, run, capsys):
    with pytest.raises(SystemExit):
        run("generate_text", option, -1)
    assert "must not be negative" in capsys.readouterr().err


def test_searching(run, tmp_path):
    found = run("search_sentences")
    assert len(found) == 3 and found[0] == " 0.390  Restart the router if the connection keeps dropping."
    (tmp_path / "lines").write_text("A café by the sea.\n\nTaxes are due.\n", encoding="utf-8-sig")
    assert run("search_sentences", "coffee", "--file", tmp_path / "lines")[0].endswith("  A café by the sea.")


def test_classifying(run, tmp_path):
    greys = np.array(Image.radial_gradient("L"))
    Image.fromarray(greys).save(tmp_path / "8.png")
    Image.fromarray(greys.astype(np.uint16) * 257).save(tmp_path / "16.png")
    named = run("classify_image", tmp_path / "8.png")
    folder = snapshot_download("timm/resnet18.a1_in1k", allow_patterns=["config.json", "model.safetensors"])
    numbered = run("classify_image", tmp_path / "16.png", "--model", folder, "--labels", "")
    assert named[:2] == ["  9.6%  ping-pong ball", "  8.2%  mouse, computer mouse"]
    assert numbered[:2] == ["  9.6%  722", "  8.2%  673"]


def test_chatting_keeps_the_conversation(run, monkeypatch):
    assert "Paris" in run("chat", "What is the capital of France?", "--tokens", 12)[0]
    monkeypatch.setattr("sys.stdin", io.StringIO("My name is Ada.\n\nWhat is my name?\n"))
    assert "Ada" in run("chat", "--tokens", 12, "--bits", 8)[-1]
