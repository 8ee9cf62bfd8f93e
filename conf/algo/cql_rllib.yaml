# @package _global_
# RLlib's CQL settings, which are lightsac's defaults with the exact gradient.
defaults:
  - cql
  - _self_

algo:
  sampled_gradient: null
