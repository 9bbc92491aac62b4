"""Trains a temporal fusion transformer on two series, and forecasts them."""

import json

import lightning
import numpy as np
import pandas as pd
from pytorch_forecasting import GroupNormalizer, TemporalFusionTransformer, TimeSeriesDataSet

lightning.seed_everything(0)
table = pd.DataFrame({"day": np.arange(60) % 30, "shop": np.repeat(["a", "b"], 30), "sales": 2 + np.sin(np.arange(60))})
series = TimeSeriesDataSet(
    table,
    time_idx="day",
    target="sales",
    group_ids=["shop"],
    max_encoder_length=8,
    max_prediction_length=3,
    static_categoricals=["shop"],
    time_varying_unknown_reals=["sales"],
    add_relative_time_idx=True,
    target_normalizer=GroupNormalizer(groups=["shop"], transformation="softplus"),
)
model = TemporalFusionTransformer.from_dataset(series, hidden_size=8, dropout=0.0, optimizer="sgd", learning_rate=0.05)
quiet = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
batches = series.to_dataloader(batch_size=8)
lightning.Trainer(max_steps=3, gradient_clip_val=0.1, **quiet).fit(model, batches)
print(json.dumps({"forecast": model.predict(table, trainer_kwargs=quiet)[:4].tolist()}))
