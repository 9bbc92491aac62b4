"""Differentiates a decoder's loss, and generates with its cache."""

import json

import torch
from x_transformers import AutoregressiveWrapper, Decoder, TransformerWrapper

torch.manual_seed(0)
layers = Decoder(dim=32, depth=2, heads=4, rotary_pos_emb=True, attn_flash=True, ff_glu=True, use_rmsnorm=True)
model = AutoregressiveWrapper(TransformerWrapper(num_tokens=50, max_seq_len=32, attn_layers=layers))
tokens = torch.randint(50, (2, 16))
loss = model(tokens)
loss.backward()
gradient = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
generated = model.generate(tokens[:, :4], 8, temperature=0.0)
print(json.dumps({"loss": loss.item(), "gradient": gradient.item(), "generated": generated.tolist()}))
