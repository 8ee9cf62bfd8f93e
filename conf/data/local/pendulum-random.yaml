# @package data
_target_: lightsac.datasets.sources.local.load
name: pendulum-random
