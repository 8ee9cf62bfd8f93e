# @package data
_target_: lightsac.datasets.sources.file.load
path: ???
