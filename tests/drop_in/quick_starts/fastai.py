"""Fits a tabular learner for one cycle, exports it, and predicts with the reloaded one."""

import json
import tempfile

import numpy as np
import pandas as pd
from fastai.tabular.all import (
    Categorify,
    Normalize,
    TabularDataLoaders,
    accuracy,
    load_learner,
    set_seed,
    tabular_learner,
)

set_seed(0)
rng = np.random.default_rng(0)
table = pd.DataFrame({"size": rng.normal(size=128), "colour": rng.choice(["red", "green", "blue"], 128)})
table["label"] = np.where(table["size"] + (table["colour"] == "red") > 0.3, "yes", "no")

with tempfile.TemporaryDirectory() as folder:
    loaders = TabularDataLoaders.from_df(
        table, folder, [Categorify, Normalize], ["colour"], ["size"], "label", valid_idx=range(96, 128), bs=32
    )
    learner = tabular_learner(loaders, layers=[8], metrics=accuracy)
    with learner.no_bar(), learner.no_logging():
        learner.fit_one_cycle(2, 0.01)
    history = [list(epoch) for epoch in learner.recorder.values]
    learner.export()
    learner = load_learner(f"{folder}/export.pkl")
    with learner.no_bar():
        _, _, probabilities = learner.predict(table.iloc[0])
print(json.dumps({"history": history, "probabilities": probabilities.tolist()}))
