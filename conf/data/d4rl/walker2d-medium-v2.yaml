# @package data
_target_: lightsac.datasets.sources.d4rl.load
name: walker2d-medium-v2
