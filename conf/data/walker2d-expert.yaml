# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/walker2d/expert-v0
