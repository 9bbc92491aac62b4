"""Fine-tunes a tiny language model on a `datasets` table, with supervision and then with preferences."""

import json
import tempfile

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

words = ["<pad>", "<eos>", "the", "sky", "sea", "grass", "is", "blue", "green", "loud"]
backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<pad>"))
backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", eos_token="<eos>")
prompts, answers = ["the sky is", "the sea is", "the grass is", "grass is"], [" blue", " blue", " green", " green"]

torch.manual_seed(0)
config = LlamaConfig(vocab_size=10, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
results = {}
with tempfile.TemporaryDirectory() as folder:
    LlamaForCausalLM(config).save_pretrained(folder)
    options = {"max_steps": 3, "per_device_train_batch_size": 2, "learning_rate": 0.01, "bf16": False, "use_cpu": True}
    for kind, settings, columns in [
        (SFTTrainer, SFTConfig, {"completion": answers}),
        (DPOTrainer, DPOConfig, {"chosen": answers, "rejected": [" loud"] * 4}),
    ]:
        trainer = kind(
            folder,
            args=settings(f"{folder}/run", report_to="none", disable_tqdm=True, **options),
            train_dataset=Dataset.from_dict({"prompt": prompts, **columns}),
            processing_class=tokenizer,
        )
        results[kind.__name__] = trainer.train().training_loss
print(json.dumps(results))
