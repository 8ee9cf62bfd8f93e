# @package _global_
# SAC-N: EDAC without its penalty, which needs more critics. The paper trains for steps=3000000.
defaults:
  - edac
  - _self_

algo:
  diversity_weight: 0
  critics: ${oc.select:env.suggested.${oc.select:data.name,other}.critics,10}
env:
  suggested:
    hopper-medium-v2: {critics: 500}
    walker2d-medium-v2: {critics: 20}
