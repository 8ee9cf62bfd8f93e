# @package _global_
# ReBRAC. Its two weights were tuned for each dataset, so tune them for yours.
defaults:
  - class/ReBRAC
  - _self_

algo:
  policy_bc_weight: ${oc.select:env.suggested.${oc.select:data.name,other}.policy_bc_weight,0.01}
  critic_bc_weight: ${oc.select:env.suggested.${oc.select:data.name,other}.critic_bc_weight,0.01}
env:
  suggested:
    halfcheetah-medium-v2: {policy_bc_weight: 0.001}
    walker2d-medium-v2: {policy_bc_weight: 0.05, critic_bc_weight: 0.1}
