"""Chat with SmolLM2, on weights of 4 or 8 bits. It needs the drop-in, then: pip install transformers"""

import argparse
import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

import rtensor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question", nargs="?", help="with none, each line of the input is a turn")
parser.add_argument("--bits", type=int, choices=[4, 8], default=4)
parser.add_argument("--tokens", type=int, default=200, help="the most in an answer")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
parser.add_argument("--device", default="cpu")
options = parser.parse_args()
if options.tokens < 1:
    parser.error("--tokens must be positive")

tokenizer = AutoTokenizer.from_pretrained(options.model)
model = rtensor.quantize_(AutoModelForCausalLM.from_pretrained(options.model), bits=options.bits).to(options.device)
streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)

if options.question is None and sys.stdin.isatty():
    print("Ask something. Ctrl-D ends the chat.")
messages = []
for question in filter(str.strip, sys.stdin if options.question is None else [options.question]):
    messages.append({"role": "user", "content": question.strip()})
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt").to(options.device)
    tokens = model.generate(**prompt, max_new_tokens=options.tokens, streamer=streamer)
    answer = tokenizer.decode(tokens[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)
    messages.append({"role": "assistant", "content": answer})
