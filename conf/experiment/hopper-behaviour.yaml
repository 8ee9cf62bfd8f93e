# @package _global_
# The policy behind data=local/hopper-medium: it is stopped while it hops but still falls.
defaults:
  - override /algo: sac
  - override /env: hopper

steps: 30_000
learning_starts: 5000
algo:
  lr: 1e-3
  n_step: 3
  normalize_observations: true
  observation_clip: 5
net:
  hidden: [128, 128]
eval:
  every: 5000
  episodes: 5
