"""The models whose steps are counted and timed on a GPU. Each takes the library to build it with, and uses its default
device."""

from collections.abc import Callable
from types import ModuleType
from typing import Any


def gpt2(torch: Any, layers: int = 12, words: int = 50304, width: int = 768, heads: int = 12) -> Any:
    """By default GPT-2 small, without its positions. The weights do not depend on the library."""
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norms[0](x)).chunk(3, -1)
            q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
            seen = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.out(seen.transpose(1, 2).flatten(2))
            return x + self.mlp(self.norms[1](x))

    blocks = [Block() for _ in range(layers)]
    model = nn.Sequential(nn.Embedding(words, width), *blocks, nn.LayerNorm(width), nn.Linear(width, words, False))
    for weight in model.parameters():
        weight.detach().copy_((torch.arange(weight.numel()) % 251 / 2500 - 0.05).view_as(weight))
    return model


def training(torch: ModuleType, model: Any, tokens: Any) -> tuple[Callable[[], Any], ...]:
    """The parts of a step: both passes under bfloat16 autocast, which give the loss, then clipping, then AdamW."""
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)

    def passes() -> Any:
        optimiser.zero_grad()
        with torch.autocast(tokens.device.type, torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        return loss.detach()

    return passes, lambda: torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0), optimiser.step


def llama(torch: ModuleType, layers: int = 32, words: int = 128256, context: int = 4096) -> Callable[[], Any]:
    """The scores of one token, from a model shaped like Llama 3 8B with a static cache. Its layers share weights."""
    F, width, hidden = torch.nn.functional, 4096, 14336
    shapes = [(width, width), (1024, width), (1024, width), (width, width), (hidden, width), (width, hidden)]
    shapes += [(words, width), (1, 8, context, 128), (1, 8, context, 128)]
    wq, wk, wv, wo, up, down, table, keys, values = (
        torch.full(shape, 2**-12, dtype=torch.bfloat16) for shape in shapes
    )
    scale, turn, token = table[0], table[0, :128], torch.zeros(1, 1, dtype=torch.int64)

    def heads(x: Any) -> Any:
        return x.view(1, 1, -1, 128).transpose(1, 2)

    def rotated(x: Any) -> Any:
        return x * turn + torch.cat([-x[..., 64:], x[..., :64]], -1) * turn

    def step() -> Any:
        x = F.embedding(token, table)
        for _ in range(layers):
            y = F.rms_norm(x, [width], scale)
            keys.index_copy_(2, token[0], rotated(heads(F.linear(y, wk))))
            values.index_copy_(2, token[0], heads(F.linear(y, wv)))
            seen = F.scaled_dot_product_attention(rotated(heads(F.linear(y, wq))), keys, values, enable_gqa=True)
            x = x + F.linear(seen.transpose(1, 2).flatten(2), wo)
            y = F.rms_norm(x, [width], scale)
            x = x + F.linear(F.silu(F.linear(y, up)) * F.linear(y, up), down)
        return F.linear(F.rms_norm(x, [width], scale), table)

    return step


def replaying(torch: ModuleType, step: Callable[[], Any]) -> Callable[[], Any]:
    """The same step, as a graph."""
    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = step()
    return lambda: graph.replay() or result
