# @package _global_
# CQL learns to swing a pendulum up from a log of random actions.
defaults:
  - override /algo: cql
  - override /data: local/pendulum-random

steps: 6000
algo:
  lr: 1e-3
  penalty_weight: 1
  bc_steps: 0
  normalize_observations: true
  observation_clip: 5
net:
  hidden: [64, 64]
eval:
  every: 1000
