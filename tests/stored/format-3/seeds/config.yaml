algo:
  name: sac_v
  _target_: lightsac.SACV
  gamma: 0.99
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
  observation_clip: range
  policy_lr: null
  critic_lr: null
  reward_scale: 1.0
  reward_shift: 0.0
  critics: 2
  tau: 0.005
  target_interval: 1
  n_step: 1
  steps_per_update: 1.0
  return_range: null
  alpha: 1.0
  learn_alpha: true
  alpha_lr: null
  alpha_optimizer: null
  alpha_loss: log
  target_entropy_scale: 1.0
  discrete_entropy_scale: 0.2
  actor_q: min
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
  id: Pendulum-v1
  kwargs:
    max_episode_steps: 25
  wrappers: []
  train_wrappers: []
  count: 1
  batched: false
  action_repeat: 1
  resume: replay
data: null
replay:
  capacity: 1000000
  prioritized: false
  priority_exponent: 0.6
  beta: 0.4
  final_beta: 1.0
  hindsight: null
steps: 46
learning_starts: 20
seed: 0
seeds:
- 0
- 1
init_from: null
run_dir: seeds
eval:
  every: 5000
  episodes: 2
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
compile: auto
workers: 0
apex:
  remote: 0
  address: 127.0.0.1:0
  chunk: 50
  timeout: 120.0
choices:
  algo: sac_v
  env: pendulum
objects: {}
