# @package _global_
# Twin delayed DDPG.
defaults:
  - /network_defaults
  - _self_

algo:
  _target_: lightsac.TD3
  # The discount.
  gamma: 0.99
  # The steps that carry loss in one update.
  batch_size: 256
  # The learning rate of every network that has none of its own.
  lr: 0.001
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
  # Another learning rate for the policy.
  policy_lr: null
  # Another learning rate for the Q and V networks.
  critic_lr: null
  # Rewards are multiplied by this for learning. Scores are not. `auto` lifts small ones, so the largest is 1.
  reward_scale: 1.0
  # This is added to rewards after scaling.
  reward_shift: 0.0
  # The size of the Q ensemble.
  critics: 2
  # The rate at which target networks follow (Polyak averaging).
  tau: 0.005
  # The updates between two such averagings.
  target_interval: 1
  # The rewards that a TD target sums before it bootstraps.
  n_step: 1
  # Environment steps per update. 0.25 is four updates a step.
  steps_per_update: 1.0
  # Scales rewards for learning, so that the log's best and worst returns lie this far apart.
  return_range: null
  # The steps over which the policy of `init_from` is let go. After a share x of them, its actions in [-1, 1] differ
  # from the first ones by at most x², as a root mean square. It is 10,000 after a change of algorithm.
  tether: 0
  # The critic updates for each policy update.
  policy_interval: 2
  # The SD of the noise on the TD target's action.
  target_noise: 0.2
  # That noise is clipped to plus or minus this.
  target_noise_clip: 0.5
  # The weight of a penalty that keeps the policy off the flat ends of its tanh. The paper has none.
  saturation_weight: 1.0
