# @package _global_
# Dropout Q-functions (arXiv:2110.02034): 20 critic updates per step.
defaults:
  - sac
  - _self_

algo:
  actor_q: mean
  steps_per_update: 0.05
  policy_interval: 20
net:
  critic_layer_norm: true
  critic_dropout: 0.01
