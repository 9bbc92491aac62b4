"""An ordinary script for transformers' `Trainer`. Each step takes in every row, however many ranks share them."""

import os

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.manual_seed(0)
rows = [{"input_ids": ids, "labels": ids[1] % 2} for ids in torch.randint(5, 64, (16, 9))]
sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
model = BertForSequenceClassification(BertConfig(**sizes, hidden_dropout_prob=0, attention_probs_dropout_prob=0))
batch = len(rows) // int(os.environ.get("WORLD_SIZE", 1))
# With its default, transformers multiplies this model's loss by the number of ranks, on PyTorch too.
options = {"average_tokens_across_devices": False, "use_cpu": True, "report_to": [], "save_steps": 6}
arguments = TrainingArguments("out", per_device_train_batch_size=batch, max_steps=12, learning_rate=1e-2, **options)
trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
trainer.train()
loss = trainer.evaluate()["eval_loss"]
if trainer.is_world_process_zero():
    print(f"\n{arguments.world_size} ranks, final loss {loss}")
