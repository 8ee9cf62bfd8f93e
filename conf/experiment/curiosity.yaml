# @package _global_
# A combination lock that pays only when it opens. It fails with rewards.curiosity=null.
defaults:
  - override /algo: ppo
  - override /rewards: curiosity

env:
  id: lightsac/Lock-v0
  count: 8
steps: 40_960
algo:
  gamma: 0.95
  gae_lambda: 0.9
  lr: 3e-3
  rollout: 512
  batch_size: 256
  epochs: 3
  max_grad_norm: null
  entropy_weight: 0.05
  normalize_observations: false
rewards:
  extrinsic:
    strength: 5
  curiosity:
    hidden: [32]
    lr: 1e-3
net:
  hidden: [64]
  log_std: clamp
eval:
  every: 5120
  episodes: 1
