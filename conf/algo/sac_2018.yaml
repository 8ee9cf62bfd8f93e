# @package _global_
# SAC as first published, and the baseline of MME: a V network, a fixed temperature, scaled rewards.
defaults:
  - sac_v
  - _self_

algo:
  learn_alpha: false
  reward_scale: ${oc.select:env.suggested.sac_reward_scale,5}
net:
  init: glorot
