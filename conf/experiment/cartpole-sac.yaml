# @package _global_
# Discrete SAC balances CartPole.
defaults:
  - override /algo: sac
  - override /env: cartpole

steps: 40_000
learning_starts: 1000
env:
  count: 4
algo:
  lr: 2e-3
  lr_decay: linear
  n_step: 5
  batch_size: 128
  steps_per_update: 4
  tau: 0.02
  normalize_observations: true
  observation_clip: 5
  discrete_entropy_scale: 0.85  # a surer policy stops trying the other push, and drifts off the track
net:
  hidden: [64, 64]
eval:
  every: 5000
