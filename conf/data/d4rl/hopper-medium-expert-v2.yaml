# @package data
_target_: lightsac.datasets.sources.d4rl.load
name: hopper-medium-expert-v2
