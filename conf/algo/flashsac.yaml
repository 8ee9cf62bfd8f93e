# @package _global_
# FlashSAC, with its authors' settings for one environment on a CPU.
defaults:
  - class/FlashSAC
