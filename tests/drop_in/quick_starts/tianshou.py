"""Trains a deep Q-network on CartPole for a few steps."""

import json

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

torch.manual_seed(0)
np.random.seed(0)
worlds = DummyVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 2)
worlds.seed(0)
network = Net(state_shape=4, action_shape=2, hidden_sizes=[16])
policy = DiscreteQLearningPolicy(model=network, action_space=worlds.action_space[0])
algorithm = DQN(policy=policy, optim=AdamOptimizerFactory(lr=0.01), target_update_freq=4)
plan = OffPolicyTrainerParams(
    training_collector=Collector(algorithm, worlds, VectorReplayBuffer(200, 2)),
    max_epochs=1,
    epoch_num_steps=64,
    collection_step_num_env_steps=16,
    update_step_num_gradient_steps_per_sample=0.25,
    batch_size=8,
    show_progress=False,
    verbose=False,
)
algorithm.run_training(plan)
print(json.dumps({"values": network(torch.eye(4))[0].tolist()}))
