"""Continue a text with GPT-2. It needs the drop-in, then: pip install transformers"""

import argparse

from transformers import AutoModelForCausalLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default="The most important thing about a tensor library is")
parser.add_argument("--tokens", type=int, default=40, help="how many to add")
parser.add_argument("--temperature", type=float, default=0, help="0, the default, takes the likeliest token")
parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
parser.add_argument("--device", default="cpu")
options = parser.parse_args()
if options.tokens < 0 or options.temperature < 0:
    parser.error("--tokens and --temperature must not be negative")

tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForCausalLM.from_pretrained(options.model).to(options.device)
prompt = tokenizer(options.prompt or tokenizer.bos_token, return_tensors="pt").to(options.device)
sampling = {"do_sample": options.temperature > 0, "temperature": options.temperature or None, "top_k": None}
tokens = model.generate(**prompt, **sampling, max_new_tokens=options.tokens) if options.tokens else prompt.input_ids
print(tokenizer.decode(tokens[0], skip_special_tokens=True))
