# @package _global_
# Behaviour cloning.
defaults:
  - /network_defaults
  - _self_

algo:
  _target_: lightsac.BC
  # The discount under which `top_percent` ranks the episodes.
  gamma: 1.0
  # The steps that carry loss in one update.
  batch_size: 256
  # The learning rate of every network that has none of its own.
  lr: 0.0003
  # How every learning rate falls over the run.
  lr_decay: none
  # The share of each learning rate that is left at the end of the decay.
  final_lr_scale: 0.0
  # The length of the decay in updates, if that is not the length of the run.
  lr_decay_updates: null
  # Clips the norm of each network's gradient.
  max_grad_norm: null
  # Any PyTorch optimiser by `_target_`, with its arguments beside it.
  optimizer: {_target_: torch.optim.Adam}
  # Standardises observations by their running mean and SD. Offline they are measured once.
  normalize_observations: false
  # Clips standardised observations to plus or minus this. `range` clips at 5, or beyond all that training saw.
  observation_clip: range
  # Only this percentage of the episodes is cloned, best first.
  top_percent: 100.0
  # The actions that the policy plans at once, and plays before it looks again.
  chunk: 1
  # `mean` gives the average logged action. `flow` draws one, so it can follow demonstrations that disagree.
  head: mean
  # The Euler steps from noise to an action.
  flow_steps: 10
