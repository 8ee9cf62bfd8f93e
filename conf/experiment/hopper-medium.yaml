# @package _global_
# Small networks on the local hopper-medium, for any offline algorithm.
defaults:
  - override /algo: cql
  - override /data: local/hopper-medium

steps: 20_000
algo:
  lr: 1e-3
  lr_decay: linear
  normalize_observations: true
  observation_clip: 5
net:
  hidden: [64, 64]
eval:
  every: 4000
