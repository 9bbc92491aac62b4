"""Find the sentences nearest in meaning to a query. It needs the drop-in, then: pip install sentence-transformers"""

import argparse
from pathlib import Path

from sentence_transformers import SentenceTransformer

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

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("query", nargs="?", default="My wifi does not work")
parser.add_argument("--file", type=Path, help="UTF-8 text with a sentence on each line, in place of the samples")
parser.add_argument("--model", default="all-MiniLM-L6-v2", help="a name on the Hugging Face hub, or a folder")
parser.add_argument("--device", default="cpu")
options = parser.parse_args()
lines = options.file.read_text(encoding="utf-8-sig").splitlines() if options.file else SENTENCES
if not (sentences := [line.strip() for line in lines if line.strip()]):
    parser.error(f"{options.file} has no sentences")

model = SentenceTransformer(options.model, device=options.device)
scores, positions = model.similarity(model.encode(options.query), model.encode(sentences))[0].sort(descending=True)
for score, position in zip(scores[:3].tolist(), positions[:3].tolist(), strict=True):
    print(f"{score:6.3f}  {sentences[position]}")
