# @package _global_
# SimBa's networks: each size is one residual block. Standardised, unclipped observations are a part of them.
net:
  trunk:
    _target_: lightsac.nets.trunks.Simba
  policy_hidden: [128]
  critic_hidden: [512, 512]
  init: orthogonal
algo:
  normalize_observations: true
  observation_clip: null
