# @package data
_target_: lightsac.datasets.sources.ogbench.load
name: cube-double-play-singletask-task1-v0
