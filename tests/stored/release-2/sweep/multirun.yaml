hydra:
  run:
    dir: .
  sweep:
    dir: ${run_dir}
    subdir: .
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.mode=MULTIRUN
    task:
    - algo=sac
    - env=pendulum
    - ++env.kwargs.max_episode_steps=25
    - learning_starts=20
    - seed=0,1
    - compile=false
    - ++net.hidden=[8]
    - ++algo.batch_size=16
    - ++eval.episodes=2
    - ++algo.optimizer.eps=1e-3
    - ++log.every=10
    - steps=46
    - run_dir='sweep'
  job:
    name: compose
    chdir: null
    override_dirname: ++algo.batch_size=16,++algo.optimizer.eps=1e-3,++env.kwargs.max_episode_steps=25,++eval.episodes=2,++log.every=10,++net.hidden=[8],algo=sac,compile=false,env=pendulum,learning_starts=20,run_dir='sweep',seed=0,1,steps=46
    id: ???
    num: ???
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: FOLDER
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: CHECKOUT/conf
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      sweep: null
      experiment: null
      data: null
      env: pendulum
      rewards: null
      net: null
      algo: sac
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
algo:
  _target_: lightsac.SAC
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
  observation_clip: 5.0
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
  target_subset: null
  policy_interval: 1
  backup_entropy: true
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
  suggested:
    learning_starts: 1000
data: {}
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
seeds: null
init_from: null
run_dir: sweep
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
compile: false
workers: 0
apex:
  remote: 0
  address: 127.0.0.1:0
  chunk: 50
  timeout: 120.0
