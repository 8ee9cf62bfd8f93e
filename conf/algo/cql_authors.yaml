# @package _global_
# The settings that CQL's authors advise for locomotion. Elsewhere they use target_gap: 5.
defaults:
  - cql
  - _self_

algo:
  penalty_weight: 5
  policy_lr: 1e-4
  alpha_lr: 1e-4
  bc_steps: 40_000
  sampled_gradient: null
net:
  hidden: [256, 256, 256]
