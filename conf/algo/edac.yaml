# @package _global_
# Ensemble-diversified actor-critic. The paper trains for steps=3000000.
defaults:
  - class/EDAC
  - _self_

algo:
  critics: ${oc.select:env.suggested.${oc.select:data.name,other}.critics,10}
env:
  suggested:
    hopper-medium-v2: {critics: 50}
