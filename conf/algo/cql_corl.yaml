# @package _global_
# CORL's CQL settings for D4RL locomotion.
defaults:
  - cql
  - _self_

algo:
  penalty_weight: 10
  policy_lr: 3e-5
  alpha_lr: 3e-5
  bc_steps: 0
  normalize_observations: true
  sampled_gradient: null
net:
  hidden: [256, 256, 256]
