# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/walker2d/simple-v0
