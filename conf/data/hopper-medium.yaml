# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/hopper/medium-v0
