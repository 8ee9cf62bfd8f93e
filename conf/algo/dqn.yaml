# @package _global_
# Deep Q-learning: double and dueling, and with quantiles on request.
defaults:
  - /network_defaults
  - _self_

algo:
  _target_: lightsac.DQN
  # The discount.
  gamma: 0.99
  # The steps that carry loss in one update.
  batch_size: 128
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
  critics: 1
  # The rate at which target networks follow (Polyak averaging).
  tau: 0.02
  # The updates between two such averagings.
  target_interval: 1
  # The rewards that a TD target sums before it bootstraps.
  n_step: 3
  # Environment steps per update. 0.25 is four updates a step.
  steps_per_update: 1.0
  # Scales rewards for learning, so that the log's best and worst returns lie this far apart.
  return_range: null
  # The steps over which the policy of `init_from` is let go. After a share x of them, its actions in [-1, 1] differ
  # from the first ones by at most x², as a root mean square. It is 10,000 after a change of algorithm.
  tether: 0
  # The network that learns picks the next action, and the target network values it (arXiv:1509.06461).
  double: true
  # Q is a value plus an advantage whose mean over the legal actions is 0 (arXiv:1511.06581).
  dueling: true
  # Learns this many quantiles of the return, whose mean is Q (arXiv:1710.10044).
  quantiles: null
  # The share of random actions at the end of the exploration.
  final_epsilon: 0.05
  # The steps after `learning_starts` over which that share falls from 1.
  exploration_steps: 50000
  # A random action is held for k steps, up to this many, with odds of 1 / k² (εz-greedy, arXiv:2006.01782).
  max_noise_duration: 1
net:
  # The widths of the hidden layers of every network.
  hidden: [128, 128]
