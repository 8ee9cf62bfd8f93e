# @package data
_target_: lightsac.datasets.sources.d4rl.load
name: halfcheetah-expert-v2
