"""The examples give with rtensor what they give with PyTorch, on real weights."""

import pytest
from both import agree, noise
from examples import example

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
