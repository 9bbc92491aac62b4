"""The examples give with rtensor what they give with PyTorch, on real weights."""

import numpy as np
import pytest
from both import agree, noise
from examples import example
from PIL import Image

TOLERANCE = 1e-4
PROMPT = "In a village at the foot of the mountains there lived"


def model(name, library):
    return example(name, library.__name__).Model()


def test_gpt2_scores_and_greedy_tokens():
    def program(library):
        gpt2 = model("generate_text", library)
        tokens = gpt2.tokenizer.encode(PROMPT).ids
        cache = gpt2.new_cache(len(tokens) + 1)
        return gpt2.scores(tokens, cache), gpt2.scores([257], cache, len(tokens)), list(gpt2.generate(PROMPT, 40))

    agree(program, TOLERANCE)


def test_sentence_vectors():
    agree(lambda library: model("search_sentences", library).embed([PROMPT, "Short.", PROMPT * 9]), TOLERANCE)


@pytest.mark.parametrize("shape", [(1, 3, 224, 224), (3, 3, 97, 130)])
def test_image_scores(shape):
    agree(lambda library: model("classify_image", library).scores(noise(library, *shape)), TOLERANCE)


def test_a_16_bit_grey_image_looks_like_its_8_bit_form(tmp_path):
    greys = np.random.default_rng(0).integers(256, size=(40, 50), dtype=np.uint8)
    Image.fromarray(greys).save(tmp_path / "8.png")
    Image.fromarray(greys.astype(np.uint16) * 257).save(tmp_path / "16.png")
    resnet = example("classify_image", "rtensor").Model()
    assert resnet.prepare(tmp_path / "16.png").allclose(resnet.prepare(tmp_path / "8.png"), atol=0.05)


@pytest.mark.parametrize("option", ["--tokens", "--temperature"])
def test_generation_refuses_negative_options(option, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["generate_text", option, "-1"])
    with pytest.raises(SystemExit):
        example("generate_text", "rtensor").main()
    assert "must not be negative" in capsys.readouterr().err
