algo:
  name: bc
  _target_: lightsac.BC
  gamma: 1.0
  batch_size: 16
  lr: 0.0003
  lr_decay: none
  final_lr_scale: 0.0
  lr_decay_updates: null
  max_grad_norm: null
  optimizer:
    _target_: torch.optim.Adam
    eps: 0.001
  normalize_observations: false
  observation_clip: 5.0
  top_percent: 100.0
net:
  hidden:
  - 8
  policy_hidden: null
  critic_hidden: null
  activation: relu
  init: fan_in
  critic_init: null
  policy_output_gain: null
  log_std: clamp
  log_std_range:
  - -20.0
  - 2.0
  critic_layer_norm: false
  critic_dropout: 0.0
  trunk: null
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
  id: null
  kwargs: {}
  wrappers: []
  train_wrappers: []
  count: 1
  batched: false
  action_repeat: 1
  resume: replay
data:
  _target_: lightsac.datasets.sources.file.load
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
  derive: null
  missing: refuse
  max_gap: null
  date_format: null
  categories: null
  sheet: null
replay:
  capacity: 1000000
  prioritized: false
  priority_exponent: 0.6
  beta: 0.4
  final_beta: 1.0
  hindsight: null
steps: 46
learning_starts: null
seed: 0
seeds: null
init_from: null
run_dir: compiled
eval:
  every: 5000
  episodes: 10
  max_steps: 100000
  reference: null
  env: null
log:
  every: 10
checkpoint:
  seconds: 300.0
  every: null
  keep: 0
callbacks: {}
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
compile: true
workers: 0
apex:
  remote: 0
  address: 127.0.0.1:0
  chunk: 50
  timeout: 120.0
