# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/walker2d/medium-v0
