# @package data
_target_: lightsac.datasets.sources.minari.load
id: mujoco/ant/simple-v0
