# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/halfcheetah/medium-v0
