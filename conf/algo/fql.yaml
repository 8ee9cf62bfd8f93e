# @package _global_
# Flow Q-learning. For new data, its authors advise normalize_q=true and a distillation_weight from 0.03 to 10.
defaults:
  - class/FQL
