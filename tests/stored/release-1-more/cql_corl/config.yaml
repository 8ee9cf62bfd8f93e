algo:
  name: cql_corl
  _target_: lightsac.CQL
  gamma: 0.99
  batch_size: 16
  lr: 0.0003
  lr_decay: none
  max_grad_norm: null
  optimizer:
    _target_: torch.optim.Adam
    eps: 0.001
  normalize_observations: true
  policy_lr: 3.0e-05
  critic_lr: null
  reward_scale: 1.0
  reward_shift: 0.0
  critics: 2
  tau: 0.005
  target_interval: 1
  n_step: 1
  steps_per_update: 1.0
  alpha: 1.0
  learn_alpha: true
  alpha_lr: 3.0e-05
  target_entropy_scale: 1.0
  discrete_entropy_scale: 0.2
  penalty_weight: 10.0
  penalty_temperature: 1.0
  actions_per_proposal: 10
  target_gap: null
  bc_steps: 0
  backup_entropy: false
  max_q_backup: false
  sampled_gradient: null
net:
  hidden:
  - 8
  activation: relu
  init: fan_in
  critic_layer_norm: false
  critic_dropout: 0.0
  encoder: null
  frames: 1
  memory: null
  memory_size: 64
  burn_in: 8
  unroll: 8
  critic_burn_in: null
  critic_unroll: null
rewards:
  extrinsic:
    strength: 1.0
    gamma: null
    ignore_done: false
  curiosity: null
  gail: null
env:
  id: Pendulum-v1
  kwargs: {}
  wrappers: []
  count: 1
data:
  _target_: lightsac.data.sources.file.load
  mix: null
  holdout: null
  path: log.csv
  columns: null
  action_kind: null
  action_low: null
  action_high: null
  rescale_actions: false
  time_limit: null
  unflagged_ends: truncated
  delimiter: null
  decimal: null
  header_line: null
  encoding: null
replay:
  capacity: 1000000
  prioritized: false
  priority_exponent: 0.6
  beta: 0.4
  final_beta: 1.0
steps: 46
learning_starts: null
seed: 0
seeds: null
init_from: null
run_dir: cql_corl
eval:
  every: 5000
  episodes: 2
  reference: null
log:
  every: 10
checkpoint:
  seconds: 300.0
  every: null
logger: csv
wandb:
  project: lightsac
  entity: null
  group: null
  tags: []
  artifact: false
  video: false
trainer:
  accelerator: auto
  devices: 1
  precision: 32-true
compile: false
workers: 0
apex:
  remote: 0
  address: 127.0.0.1:0
  chunk: 50
  timeout: 120.0
