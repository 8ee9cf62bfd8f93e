# @package data
_target_: lightsac.datasets.sources.local.load
name: hopper-medium
