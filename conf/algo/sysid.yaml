# @package _global_
# A controller that is optimised in models identified from the log.
defaults:
  - /network_defaults
  - _self_

algo:
  _target_: lightsac.SysID
  # There is no discount: the mean reward of a step is maximised.
  gamma: 1.0
  # The rollouts of one update, which eight models share.
  batch_size: 64
  # The learning rate.
  lr: 0.004
  # How the learning rate falls over the run.
  lr_decay: linear
  # The share of each learning rate that is left at the end of the decay.
  final_lr_scale: 0.0
  # The length of the decay in updates, if that is not the length of the run.
  lr_decay_updates: null
  # Clips the norm of the gradient.
  max_grad_norm: 10.0
  # Any PyTorch optimiser by `_target_`, with its arguments beside it.
  optimizer: {_target_: torch.optim.Adam, betas: [0.8, 0.98]}
  # Standardises observations by their running mean and SD. Offline they are measured once.
  normalize_observations: false
  # Clips standardised observations to plus or minus this. `range` clips at 5, or beyond all that training saw.
  observation_clip: range
  # The tanh units beside the linear law. With 0, the controller is linear.
  hidden: 32
  # The steps of a rollout. It should outlast the controlled plant's response to an upset.
  window: 100
steps: 400
data:
  holdout: 0
