"""Find the sentences that are nearest in meaning to a query. It needs: pip install ".[examples]"."""

import argparse
import json
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Padding, Tokenizer, Truncation

import rtensor as torch
from rtensor.nn import functional as F
from rtensor.safetensors import load_file

NAME = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE = 32
MOST_TOKENS = 256
SENTENCES = [
    "The bakery on the corner sells out of rye bread before nine.",
    "A heron stood in the shallows, waiting for a fish to pass.",
    "Restart the router if the connection keeps dropping.",
    "She tuned the cello twice before the second movement.",
    "Heavy snow closed the mountain pass for three days.",
    "The central bank left interest rates unchanged on Thursday.",
    "Simmer the onions until they are soft, then add the stock.",
    "Our goalkeeper saved a penalty in the last minute of the match.",
]


class Model:
    def __init__(self, name: str = NAME, device: str = "cpu") -> None:
        files = ["config.json", "model.safetensors", "tokenizer.json"]
        folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files))
        self.config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = Padding(pad_id=self.config["pad_token_id"]), Truncation(MOST_TOKENS)
        self.tokenizer = tokenizer.compile()
        self.weights = load_file(folder / "model.safetensors", device)
        self.device = device

    def project(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}.LayerNorm.weight"], self.weights[f"{name}.LayerNorm.bias"]
        return F.layer_norm(x, weight.shape, weight, bias, self.config["layer_norm_eps"])

    def layer(self, name: str, x: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        heads = self.config["num_attention_heads"]
        queries, keys, values = (
            self.project(f"{name}.attention.self.{part}", x).unflatten(2, (heads, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = F.scaled_dot_product_attention(queries, keys, values, is_token[:, None, None])
        mixed = self.project(f"{name}.attention.output.dense", mixed.transpose(1, 2).flatten(2))
        x = self.norm(f"{name}.attention.output", x + mixed)
        hidden = F.gelu(self.project(f"{name}.intermediate.dense", x))
        return self.norm(f"{name}.output", x + self.project(f"{name}.output.dense", hidden))

    def embed(self, sentences: list[str]) -> torch.Tensor:
        """A vector of length 1 for each sentence: the direction of the mean of its tokens."""
        encoded = self.tokenizer.encode_batch(sentences)
        tokens = torch.tensor([each.ids for each in encoded], device=self.device)
        is_token = torch.tensor([each.attention_mask for each in encoded], device=self.device).bool()
        words, places, kinds = (
            self.weights[f"embeddings.{table}_embeddings.weight"] for table in ("word", "position", "token_type")
        )
        x = self.norm("embeddings", F.embedding(tokens, words) + (places[: tokens.shape[1]] + kinds[0]))
        for layer in range(self.config["num_hidden_layers"]):
            x = self.layer(f"encoder.layer.{layer}", x, is_token)
        return F.normalize((x * is_token[..., None]).sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="My wifi does not work")
    parser.add_argument("--file", type=Path, help="UTF-8 text with a sentence on each line, in place of the samples")
    parser.add_argument("--model", default=NAME, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    lines = options.file.read_text(encoding="utf-8-sig").splitlines() if options.file else SENTENCES
    if not (sentences := [line.strip() for line in lines if line.strip()]):
        parser.error(f"{options.file} has no sentences")
    model = Model(options.model, options.device)
    vectors = torch.cat([model.embed(sentences[at : at + BATCH_SIZE]) for at in range(0, len(sentences), BATCH_SIZE)])
    scores, positions = (vectors @ model.embed([options.query])[0]).topk(min(3, len(sentences)))
    for score, position in zip(scores.tolist(), positions.tolist(), strict=True):
        print(f"{score:6.3f}  {sentences[position]}")


if __name__ == "__main__":
    main()
