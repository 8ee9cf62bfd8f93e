# @package _global_
# Flow Q-learning. For new data, its authors advise normalize_q=true and a distillation_weight from 0.03 to 10.
defaults:
  - /network_defaults
  - _self_

algo:
  _target_: lightsac.FQL
  # The discount.
  gamma: 0.99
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
  # How closely the policy follows the flow (α in the paper). Tune it for each dataset.
  distillation_weight: 10.0
  # Divides the policy's Q term by its own size, so that `distillation_weight` needs no reward units.
  normalize_q: false
  # The Euler steps from noise to an action.
  flow_steps: 10
  # Which of the critics' values the TD target takes.
  target_q: mean
  # The actions that the policy plans at once and the critics value together. It plays them before it looks again.
  chunk: 1
  # Above 1, the policy draws this many actions from the flow and takes the highest Q, in the TD target too.
  best_of: 1
net:
  # The widths of the hidden layers of every network.
  hidden: [512, 512, 512, 512]
  # The function between two layers.
  activation: gelu
  # How weights outside a trunk start. `fan_in` is PyTorch's way; `edac` adds biases of 0.1 and small outputs.
  init: glorot
  # Layer normalisation in the Q and V networks, before each activation. `after` puts it after.
  critic_layer_norm: after
