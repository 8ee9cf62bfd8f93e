# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/ant/expert-v0
