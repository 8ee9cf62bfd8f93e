# @package _global_
# Hindsight replay on FetchReach, with RL Zoo's sizes and rates. It needs the robotics extra.
defaults:
  - override /algo: sac
  - override /env: fetch-reach

steps: 10_000
replay:
  hindsight: future
algo:
  lr: 1e-3
  gamma: 0.95
  batch_size: 256
  normalize_observations: true
  observation_clip: 5
net:
  hidden: [64, 64]
eval:
  every: 1000
  episodes: 20
