# @package _global_
# Conservative Q-learning.
defaults:
  - /network_defaults
  - _self_

algo:
  _target_: lightsac.CQL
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
  # The entropy temperature at the start.
  alpha: 1.0
  # Whether the temperature is tuned towards a target entropy.
  learn_alpha: true
  # Another learning rate for the temperature.
  alpha_lr: null
  # Another optimiser for the temperature.
  alpha_optimizer: null
  # Whether the temperature's loss is proportional to log α, or to α.
  alpha_loss: log
  # The target entropy is minus this for each continuous dimension.
  target_entropy_scale: 1.0
  # A discrete branch's target entropy is this share of its largest.
  discrete_entropy_scale: 0.2
  # How hard Q is pushed down on actions outside the data (α in arXiv:2006.04779).
  penalty_weight: 5.0
  # The temperature of the soft maximum over actions.
  penalty_temperature: 1.0
  # The actions drawn from each of three proposals: uniform, π(s) and π(s′).
  actions_per_proposal: 10
  # Turns on a Lagrange multiplier that holds the penalty near this.
  target_gap: null
  # The first updates, in which the policy only clones the data.
  bc_steps: 20000
  # After those, the weight of the squared distance to the logged action, against Q over its own size.
  cloning_weight: 0.0
  # Whether the TD target includes the entropy bonus.
  backup_entropy: false
  # The TD target takes the best of `actions_per_proposal` next actions.
  max_q_backup: false
  # Differentiates only this many proposals for each state, without bias. `null` differentiates all.
  sampled_gradient: 4
