# @package data
_target_: lightsac.datasets.sources.d4rl.load
name: walker2d-expert-v2
