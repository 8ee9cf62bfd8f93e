# @package _global_
# PPO balances CartPole.
defaults:
  - override /algo: ppo
  - override /env: cartpole

steps: 61_440
env:
  count: 8
algo:
  lr: 1e-3
  critic_lr: 3e-3
  lr_decay: linear
  rollout: 2048
  batch_size: 256
  epochs: 10
  entropy_weight: 0
  max_grad_norm: null
net:
  hidden: [64, 64]
  activation: tanh
  log_std: clamp
eval:
  every: 10_240
