# @package _global_
# Proximal policy optimisation.
defaults:
  - /network_defaults
  - _self_

algo:
  _target_: lightsac.PPO
  # The discount.
  gamma: 0.99
  # The steps that carry loss in one update.
  batch_size: 128
  # The learning rate of every network that has none of its own.
  lr: 0.0003
  # How every learning rate falls over the run.
  lr_decay: none
  # The share of each learning rate that is left at the end of the decay.
  final_lr_scale: 0.0
  # The length of the decay in updates, if that is not the length of the run.
  lr_decay_updates: null
  # Clips the norm of each network's gradient.
  max_grad_norm: 0.5
  # Any PyTorch optimiser by `_target_`, with its arguments beside it.
  optimizer: {_target_: torch.optim.Adam}
  # Standardises observations by their running mean and SD. Offline they are measured once.
  normalize_observations: true
  # Clips standardised observations to plus or minus this. `range` clips at 5, or beyond all that training saw.
  observation_clip: range
  # Another learning rate for the policy.
  policy_lr: null
  # Another learning rate for the Q and V networks.
  critic_lr: null
  # Rewards are multiplied by this for learning. Scores are not. `auto` lifts small ones, so the largest is 1.
  reward_scale: 1.0
  # This is added to rewards after scaling.
  reward_shift: 0.0
  # The environment steps between two rounds of updates.
  rollout: 2048
  # The passes over each rollout.
  epochs: 10
  # λ of generalised advantage estimation.
  gae_lambda: 0.95
  # How far the ratio to the acting policy may leave 1 (ε in the paper).
  clip: 0.2
  # The clip falls linearly to this.
  final_clip: null
  # Clips the change of V too. That is in reward units, and stalls V when returns are large.
  clip_value: false
  # The weight of the entropy bonus.
  entropy_weight: 0.005
  # That weight moves linearly to this.
  final_entropy_weight: null
net:
  # The widths of the hidden layers of every network.
  hidden: [128, 128]
  # How the policy's log SD is kept in its range: clamped, squashed, or clamped after a learned scale and offset.
  # `shared` learns one for all states.
  log_std: shared
