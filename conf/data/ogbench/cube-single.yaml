# @package data
_target_: lightsac.datasets.sources.ogbench.load
name: cube-single-play-singletask-task2-v0
