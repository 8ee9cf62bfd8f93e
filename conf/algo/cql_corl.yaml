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
  observation_clip: null
  return_range: ${oc.select:env.suggested.${oc.select:data.name,other}.return_range,null}
  sampled_gradient: null
net:
  hidden: [256, 256, 256]
  critic_init: orthogonal
  policy_output_gain: 0.01
  log_std: affine
env:
  suggested:
    hopper-medium-v2: {return_range: 1000}
