# @package _global_
# RL with prior data (arXiv:2302.02948): online SAC with half of each batch from a log.
defaults:
  - sac
  - _self_

algo:
  critics: 10
  target_subset: 2
  actor_q: mean
  steps_per_update: 0.05
  policy_interval: 20
  target_entropy_scale: 0.5
net:
  critic_layer_norm: true
data:
  mix: 0.5
