# @package _global_
# SAC as SimBa's paper trains it (arXiv:2410.09754). On DeepMind Control it uses gamma: 0.99 and critics: 1.
defaults:
  - sac
  - /net/simba@_global_
  - _self_

algo:
  gamma: 0.995
  lr: 1e-4
  optimizer: {_target_: torch.optim.AdamW, weight_decay: 0.01}
  alpha: 0.01
  alpha_optimizer: {_target_: torch.optim.Adam}
  alpha_loss: linear
  target_entropy_scale: 0.5
  steps_per_update: 0.5
net:
  log_std: tanh
  log_std_range: [-10, 2]
env:
  suggested:
    learning_starts: 5000
