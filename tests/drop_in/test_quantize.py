"""Libraries on a model whose weights `quantize_` has rounded."""

import peft
import pytest
import safetensors.torch
import torch
import transformers

IDS = torch.tensor([[5, 9, 2, 40, 7]])


@pytest.fixture
def config():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
    return transformers.LlamaConfig(vocab_size=100, num_key_value_heads=2, tie_word_embeddings=True, **sizes)


@pytest.fixture
def model(config):
    torch.manual_seed(0)
    return torch.quantize_(transformers.LlamaForCausalLM(config).eval(), bits=4)


def test_the_safetensors_library_saves_and_loads_it(model, config, tmp_path):
    safetensors.torch.save_model(model, tmp_path / "model.safetensors")
    other = transformers.LlamaForCausalLM(config).eval()
    other.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"), strict=False, assign=True)
    assert torch.equal(other(IDS).logits, model(IDS).logits)
    assert torch.equal(*(each.generate(IDS, max_new_tokens=4) for each in (model, other)))


def test_lora_trains_on_it(model):
    model, losses = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear")), []
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-2)
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(model(IDS, labels=IDS).loss)
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] - 0.3
