# @package _global_
# Truncated quantile critics, in the size that sb3-contrib gives them.
defaults:
  - class/TQC
