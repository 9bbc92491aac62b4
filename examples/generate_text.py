"""Continue a text with GPT-2. It needs: pip install ".[examples]"."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import rtensor as torch
from rtensor.nn import functional as F
from rtensor.safetensors import load_file

NAME = "distilbert/distilgpt2"


class Model:
    def __init__(self, name: str = NAME, device: str = "cpu") -> None:
        files = ["config.json", "model.safetensors", "tokenizer.json"]
        folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files))
        self.config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        weights = load_file(folder / "model.safetensors", device)
        self.weights = {key.removeprefix("transformer."): value for key, value in weights.items()}
        self.device = device

    def project(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, weight.shape, weight, bias, self.config["layer_norm_epsilon"])

    def new_cache(self, length: int) -> torch.Tensor:
        """Room for the keys and the values of each layer, head and position."""
        layers, heads, width = self.config["n_layer"], self.config["n_head"], self.config["n_embd"]
        return torch.empty(layers, 2, 1, heads, length, width // heads, device=self.device)

    def scores(self, tokens: list[int], cache: torch.Tensor, start: int = 0) -> torch.Tensor:
        """The scores of the next token, after a whole prompt or after one more token at position `start`."""
        end = start + len(tokens)
        x = F.embedding(torch.tensor(tokens, device=self.device), self.weights["wte.weight"])
        x = x + self.weights["wpe.weight"][start:end]
        for layer, seen in enumerate(cache):
            parts = self.project(f"h.{layer}.attn.c_attn", self.norm(f"h.{layer}.ln_1", x))
            parts = parts.view(1, len(tokens), 3, self.config["n_head"], -1).permute(2, 0, 3, 1, 4)
            seen[..., start:end, :] = parts[1:]
            keys, values = seen[..., :end, :]
            mixed = F.scaled_dot_product_attention(parts[0], keys, values, is_causal=start == 0)
            x = x + self.project(f"h.{layer}.attn.c_proj", mixed[0].transpose(0, 1).flatten(1))
            hidden = self.project(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x))
            x = x + self.project(f"h.{layer}.mlp.c_proj", F.gelu(hidden, approximate="tanh"))
        return F.linear(self.norm("ln_f", x[-1]), self.weights["wte.weight"])

    def generate(self, prompt: str, count: int, temperature: float = 0) -> Iterator[int]:
        tokens, start = self.tokenizer.encode(prompt).ids or [self.config["bos_token_id"]], 0
        if len(tokens) + count > self.config["n_positions"]:
            raise ValueError(f"the model sees {self.config['n_positions']} tokens, not {len(tokens)} and {count} more")
        cache = self.new_cache(len(tokens) + count)
        for _ in range(count):
            scores = self.scores(tokens, cache, start)
            token = int(torch.multinomial((scores / temperature).softmax(0), 1) if temperature else scores.argmax())
            if token == self.config["eos_token_id"]:
                return
            yield token
            tokens, start = [token], start + len(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The most important thing about a tensor library is")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--temperature", type=float, default=0, help="0, the default, takes the likeliest token")
    parser.add_argument("--model", default=NAME, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if options.tokens < 0 or options.temperature < 0:
        parser.error("--tokens and --temperature must not be negative")
    model = Model(options.model, options.device)
    tokens = list(model.generate(options.prompt, options.tokens, options.temperature))
    print(options.prompt + model.tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
