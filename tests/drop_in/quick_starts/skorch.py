"""Fits a classifier through scikit-learn's interface, in a pipeline, and pickles it."""

import json
import pickle

import numpy as np
import torch
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetClassifier
from skorch.callbacks import GradientNormClipping, LRScheduler
from torch import nn

torch.manual_seed(0)
x, y = make_classification(200, 12, n_informative=6, random_state=0)
x = x.astype(np.float32)
net = NeuralNetClassifier(
    nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 2), nn.Softmax(dim=-1)),
    max_epochs=4,
    lr=0.2,
    iterator_train__shuffle=True,
    callbacks=[GradientNormClipping(1.0), LRScheduler("StepLR", step_size=2)],
    verbose=0,
)
pipeline = pickle.loads(pickle.dumps(make_pipeline(StandardScaler(), net).fit(x, y)))
print(json.dumps({"losses": net.history[:, "valid_loss"], "probabilities": pipeline.predict_proba(x[:4]).tolist()}))
