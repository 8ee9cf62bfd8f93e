# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/hopper/expert-v0
