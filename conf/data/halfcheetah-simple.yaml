# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/halfcheetah/simple-v0
