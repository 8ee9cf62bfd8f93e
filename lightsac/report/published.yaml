# Published scores, and the settings that they were made with. published.py sets them beside a report's runs.
#
# A run reproduces a score when it has every listed setting, and each of its other settings is free, off (null, false,
# 0 or empty) or as BEFORE_THE_SETTING_EXISTED in core/migration/reports.py has it.

# These do not make another experiment. A publication that lists one still holds the run to it.
free:
  - algo.name
  - algo.lr  # compared through the rates that fall back on it
  - algo.discrete_entropy_scale
  - algo.observation_clip  # each publication that standardises observations lists it
  - net.hidden  # compared through the sizes that fall back on it
  - net.memory_size
  - net.burn_in
  - net.unroll
  - replay.priority_exponent
  - replay.beta
  - replay.final_beta
  - rewards.extrinsic._target_
  - steps
  - eval
  - apex
  - trainer.accelerator
  - trainer.deterministic
  - trainer.benchmark

# What a null setting stands for: another key, or a value.
fallbacks:
  algo.policy_lr: algo.lr
  algo.critic_lr: algo.lr
  algo.alpha_lr: algo.lr
  net.policy_hidden: net.hidden
  net.critic_hidden: net.hidden
  learning_starts: "10000"
  trainer.devices: "1"
  trainer.precision: 32-true

# The reference returns are D4RL's, from d4rl/infos.py in github.com/Farama-Foundation/D4RL at 89141a6.
# A namesake is other data for the same body at the same level of play.
datasets:
  d4rl/halfcheetah-medium-v2:
    <<: &halfcheetah {env: HalfCheetah, reference: [-280.178953, 12135.0]}
    namesakes: [mujoco/halfcheetah/medium-v0]
  d4rl/halfcheetah-medium-replay-v2: *halfcheetah
  d4rl/halfcheetah-medium-expert-v2: *halfcheetah
  d4rl/hopper-medium-v2:
    <<: &hopper
      env: Hopper
      reference: [-20.272305, 3234.3]
      caveat: D4RL's Hopper has other masses than Gymnasium's.
    namesakes: [mujoco/hopper/medium-v0]
  d4rl/hopper-medium-replay-v2: *hopper
  d4rl/hopper-medium-expert-v2: *hopper
  d4rl/walker2d-medium-v2:
    <<: &walker2d {env: Walker2d, reference: [1.629008, 4592.3]}
    namesakes: [mujoco/walker2d/medium-v0]
  d4rl/walker2d-medium-replay-v2: *walker2d
  d4rl/walker2d-medium-expert-v2: *walker2d

# Parts that the publications below share.
shared:
  - &usual
    algo.gamma: 0.99
    algo.batch_size: 256
    algo.policy_lr: 3.0e-4
    algo.critic_lr: 3.0e-4
    algo.lr_decay: none
    algo.optimizer._target_: torch.optim.Adam
    algo.reward_scale: 1
    algo.critics: 2
    algo.tau: 0.005
    algo.target_interval: 1
    algo.n_step: 1
    algo.steps_per_update: 1
    net.policy_hidden: [256, 256]
    net.critic_hidden: [256, 256]
    net.activation: relu
    net.init: fan_in
    net.frames: 1
    rewards.extrinsic.strength: 1
    env.count: 1
    replay.capacity: 1000000
    trainer.devices: 1
    trainer.precision: 32-true
  - &learned_temperature
    algo.alpha: 1
    algo.learn_alpha: true
    algo.alpha_lr: 3.0e-4
    algo.target_entropy_scale: 1
  - &sac
    <<: [*learned_temperature, *usual]
    algo.actor_q: min
    algo.policy_interval: 1
    algo.backup_entropy: true
    learning_starts: 10000
  - &three_layers
    net.policy_hidden: [256, 256, 256]
    net.critic_hidden: [256, 256, 256]
  - &max_min
    <<: *usual
    algo.reward_scale: 5  # alpha_pi takes its place
    net.init: glorot
  - &corl
    source: CORL
    citation: github.com/tinkoff-ai/CORL at 6afec90, the last scores in README.md
    simulator: D4RL's own mujoco-py tasks
    seeds: 4
  - &nnabla
    source: nnabla-rl
    citation: github.com/sony/nnabla-rl at d6c9999, the evaluations under reproductions/algorithms/sparse_mujoco
    simulator: nnabla-rl's v1 sparse tasks, in an older MuJoCo
    seeds: 10
  - &nnabla_delayed
    source: nnabla-rl
    citation: github.com/sony/nnabla-rl at d6c9999, the evaluations under reproductions/algorithms/delayed_mujoco
    simulator: nnabla-rl's v1 delayed tasks, in an older MuJoCo
    seeds: 5
  - &simba_v2
    source: SimbaV2
    simulator: the v4 tasks
    seeds: 10

# The first of `algos` is the preset that is meant to reproduce the scores.
# A task is a dataset above, whose scores are normalised, or an environment without its version, whose scores are
# returns. A score is `steps: [mean, SD over seeds]`. `unmatched`, on a publication or a task, lists what no setting
# can match. While anything is listed, no run is a reproduction.
publications:
  - <<: *corl
    algos: [cql_corl, cql, cql_rllib, cql_authors]
    settings:
      <<: [*three_layers, *learned_temperature, *usual]
      algo.policy_lr: 3.0e-5
      algo.alpha_lr: 3.0e-5
      algo.normalize_observations: true
      algo.penalty_weight: 10
      algo.penalty_temperature: 1
      algo.actions_per_proposal: 10
      algo.target_gap: null
      algo.observation_clip: null
      net.critic_init: orthogonal
      net.policy_output_gain: 0.01
      net.log_std: affine
    tasks:
      d4rl/halfcheetah-medium-v2: {scores: {1000000: [47.04, 0.22]}}
      d4rl/halfcheetah-medium-replay-v2: {scores: {1000000: [45.04, 0.27]}}
      d4rl/halfcheetah-medium-expert-v2: {scores: {1000000: [95.63, 0.42]}}
      d4rl/hopper-medium-v2:
        settings: {algo.return_range: 1000}
        scores: {1000000: [59.08, 3.77]}
      d4rl/hopper-medium-replay-v2: {scores: {1000000: [95.11, 5.27]}}
      d4rl/hopper-medium-expert-v2: {scores: {1000000: [99.26, 10.91]}}
      d4rl/walker2d-medium-v2: {scores: {1000000: [80.75, 3.28]}}
      d4rl/walker2d-medium-replay-v2: {scores: {1000000: [73.09, 13.22]}}
      d4rl/walker2d-medium-expert-v2: {scores: {1000000: [109.56, 0.39]}}

  - <<: *corl
    algos: [td3_bc]
    settings:
      <<: *usual
      algo.normalize_observations: true
      algo.observation_clip: null
      algo.q_weight: 2.5
      algo.policy_interval: 2
      algo.target_noise: 0.2
      algo.target_noise_clip: 0.5
    tasks:
      d4rl/halfcheetah-medium-v2: {scores: {1000000: [48.10, 0.18]}}
      d4rl/halfcheetah-medium-replay-v2: {scores: {1000000: [44.84, 0.59]}}
      d4rl/halfcheetah-medium-expert-v2: {scores: {1000000: [90.78, 6.04]}}
      d4rl/hopper-medium-v2: {scores: {1000000: [60.37, 3.49]}}
      d4rl/hopper-medium-replay-v2: {scores: {1000000: [64.42, 21.52]}}
      d4rl/hopper-medium-expert-v2: {scores: {1000000: [101.17, 9.07]}}
      d4rl/walker2d-medium-v2: {scores: {1000000: [82.71, 4.78]}}
      d4rl/walker2d-medium-replay-v2: {scores: {1000000: [85.62, 4.01]}}
      d4rl/walker2d-medium-expert-v2: {scores: {1000000: [110.03, 0.36]}}

  - <<: *corl
    algos: [rebrac]
    settings:
      <<: [*three_layers, *usual]
      algo.batch_size: 1024
      algo.policy_lr: 1.0e-3
      algo.critic_lr: 1.0e-3
      algo.policy_interval: 2
      algo.target_noise: 0.2
      algo.target_noise_clip: 0.5
      net.init: edac
      net.critic_layer_norm: after
    tasks:
      d4rl/halfcheetah-medium-v2:
        settings: {algo.policy_bc_weight: 0.001, algo.critic_bc_weight: 0.01}
        scores: {1000000: [64.04, 0.68]}
      d4rl/hopper-medium-v2:
        settings: {algo.policy_bc_weight: 0.01, algo.critic_bc_weight: 0.01}
        scores: {1000000: [102.29, 0.17]}
      d4rl/walker2d-medium-v2:
        settings: {algo.policy_bc_weight: 0.05, algo.critic_bc_weight: 0.1}
        scores: {1000000: [85.82, 0.77]}

  - <<: *corl
    algos: [edac]
    settings:
      <<: [*three_layers, *learned_temperature, *usual]
      algo.critics: 10
      algo.diversity_weight: 1
      algo.actor_q: min
      algo.policy_interval: 1
      algo.backup_entropy: true
      net.init: edac
      net.log_std_range: [-5, 2]
    tasks:
      d4rl/halfcheetah-medium-v2: {scores: {3000000: [67.70, 1.04]}}
      d4rl/hopper-medium-v2: {settings: {algo.critics: 50}, scores: {3000000: [101.70, 0.28]}}
      d4rl/walker2d-medium-v2: {scores: {3000000: [93.36, 1.38]}}

  - algos: [sac]
    source: SB3
    citation: Stable-Baselines3's runs in github.com/DLR-RM/rl-trained-agents at cd35bde, evaluations.npz, and at a
      million steps benchmark.md in github.com/DLR-RM/rl-baselines3-zoo at 22e3ff2
    simulator: the v3 tasks, in mujoco-py
    seeds: 1
    settings: *sac
    tasks:
      HalfCheetah: {scores: {100000: [4961, null], 300000: [7197, null], 1000000: [9535.5, null]}}
      Hopper: {scores: {100000: [897, null], 300000: [1540, null], 1000000: [2325.5, null]}}
      Walker2d: {scores: {100000: [394, null], 300000: [533, null], 1000000: [3863.2, null]}}

  - <<: *simba_v2
    algos: [sac]
    citation: the SAC baseline in github.com/dojeon-ai/SimbaV2 at 14fafb2, results/baseline
    settings: null  # the source does not give them
    tasks:
      HalfCheetah: {scores: {100000: [6156, 738], 300000: [8593, 1016]}}
      Hopper: {scores: {100000: [1103, 388], 300000: [2160, 1034]}}
      Walker2d: {scores: {100000: [690, 254], 300000: [2470, 1656]}}

  - <<: *simba_v2
    algos: [crossq]
    citation: the CrossQ baseline in github.com/dojeon-ai/SimbaV2 at 14fafb2, results/baseline, whose settings are
      taken to be the defaults of github.com/adityab/CrossQ at a318a26
    settings:
      <<: [*learned_temperature, *usual]  # tau and target_interval stay at their defaults, unused
      algo.policy_lr: 1.0e-3
      algo.critic_lr: 1.0e-3
      algo.alpha_lr: 1.0e-3
      algo.optimizer.betas: [0.5, 0.999]
      algo.alpha_optimizer._target_: torch.optim.Adam
      algo.alpha_loss: linear
      algo.policy_interval: 3
      net.trunk._target_: lightsac.nets.trunks.RenormalisedMLP
      net.critic_hidden: [2048, 2048]
      learning_starts: 5000
    tasks:
      HalfCheetah: {scores: {20000: [3850, 946], 34000: [5419, 683]}}

  - algos: [flashsac]
    source: FlashSAC
    citation: github.com/Holiday-Robot/FlashSAC at 87edc90, results/stateRL_cpusim
    simulator: the v4 tasks
    seeds: 5
    settings:
      <<: [*learned_temperature, *usual]
      algo.batch_size: 512
      algo.lr_decay: cosine
      algo.final_lr_scale: 0.5
      algo.lr_decay_updates: 1000000
      algo.tau: 0.01
      algo.alpha: 0.01
      algo.target_entropy_scale: 0.478
      algo.alpha_loss: linear
      algo.policy_interval: 2
      algo.atoms: 101
      algo.value_limit: 5
      algo.max_noise_duration: 16
      net.trunk._target_: lightsac.nets.trunks.FlashBlocks
      net.policy_hidden: [128, 128]
      net.critic_hidden: [256, 256]
      net.init: orthogonal
      net.log_std: tanh
      net.log_std_range: [-10, 2]
      learning_starts: 10000
    tasks:
      HalfCheetah: {scores: {100000: [9815, 173]}}

  - <<: *nnabla
    algos: [demme]
    settings: {<<: *max_min, algo.entropy_n_step: 1}
    tasks:
      lightsac/SparseAnt:
        settings: {algo.alpha_pi: 0.01, algo.alpha_q: 0.1, learning_starts: 10000}
        scores: {50000: [97, 124], 100000: [180, 143], 300000: [305, 238], 1000000: [602, 208], 3000000: [610, 229]}
      lightsac/SparseHalfCheetah:
        settings: {algo.alpha_pi: 0.02, algo.alpha_q: 2, learning_starts: 10000}
        scores: {50000: [643, 281], 100000: [749, 166], 300000: [810, 127], 1000000: [735, 283]}
      lightsac/SparseHopper:
        settings: {algo.alpha_pi: 0.04, algo.alpha_q: 2, learning_starts: 1000}
        scores: {50000: [38, 46], 100000: [248, 285], 300000: [728, 278], 1000000: [846, 30]}
      lightsac/SparseWalker2d:
        settings: {algo.alpha_pi: 0.02, algo.alpha_q: 2, learning_starts: 1000}
        scores: {50000: [4, 6], 100000: [8, 13], 300000: [419, 368], 1000000: [732, 272]}

  - <<: *nnabla
    algos: [mme]
    settings: *max_min
    tasks:
      lightsac/SparseAnt:
        settings: {algo.alpha_pi: 0.01, algo.alpha_q: 0.2, learning_starts: 10000}
        scores: {50000: [99, 113], 100000: [201, 203], 300000: [228, 146], 1000000: [524, 239], 3000000: [753, 158]}
      lightsac/SparseHalfCheetah:
        settings: {algo.alpha_pi: 0.02, algo.alpha_q: 2, learning_starts: 10000}
        scores: {50000: [633, 259], 100000: [671, 230], 300000: [772, 155], 1000000: [837, 129]}
      lightsac/SparseHopper:
        settings: {algo.alpha_pi: 0.04, algo.alpha_q: 1, learning_starts: 1000}
        scores: {50000: [21, 22], 100000: [70, 64], 300000: [335, 187], 1000000: [774, 271]}
      lightsac/SparseWalker2d:
        settings: {algo.alpha_pi: 0.02, algo.alpha_q: 0.5, learning_starts: 1000}
        scores: {50000: [3, 5], 100000: [10, 10], 300000: [118, 251], 1000000: [681, 250]}

  - <<: *nnabla
    algos: [sac_2018, sac_v]
    settings: &sac_2018
      <<: *usual
      algo.alpha: 1
      algo.learn_alpha: false
      algo.target_entropy_scale: 1  # unused while the temperature is fixed
      algo.actor_q: min
      net.init: glorot
    tasks:
      lightsac/SparseAnt:
        settings: {algo.reward_scale: 100, learning_starts: 10000}
        scores: {50000: [142, 113], 100000: [175, 121], 300000: [258, 139], 1000000: [483, 206], 3000000: [638, 171]}
      lightsac/SparseHalfCheetah:
        settings: {algo.reward_scale: 50, learning_starts: 10000}
        scores: {50000: [0, 0], 100000: [0, 0], 300000: [261, 422], 1000000: [471, 412]}
      lightsac/SparseHopper:
        settings: {algo.reward_scale: 50, learning_starts: 1000}
        scores: {50000: [42, 41], 100000: [130, 135], 300000: [553, 300], 1000000: [897, 6]}
      lightsac/SparseWalker2d:
        settings: {algo.reward_scale: 25, learning_starts: 1000}
        scores: {50000: [14, 26], 100000: [6, 12], 300000: [45, 95], 1000000: [144, 314]}

  - <<: *nnabla_delayed
    algos: [demme]
    settings: {<<: *max_min, algo.entropy_n_step: 1}
    tasks:
      lightsac/DelayedAnt:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 0.1, learning_starts: 10000}
        scores: {100000: [27, 17], 300000: [22, 10], 1000000: [2149, 370], 5000000: [4365, 1632]}
      lightsac/DelayedHalfCheetah:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 2, learning_starts: 10000}
        scores: {100000: [107, 537], 300000: [1804, 1596], 1000000: [4595, 1379], 5000000: [5954, 4055]}
      lightsac/DelayedHopper:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 2, learning_starts: 1000}
        scores: {100000: [517, 344], 300000: [1490, 644], 1000000: [2491, 681], 5000000: [2811, 751]}
      lightsac/DelayedWalker2d:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 2, learning_starts: 1000}
        scores: {100000: [418, 192], 300000: [1127, 586], 1000000: [3453, 1020], 5000000: [3207, 2171]}

  - <<: *nnabla_delayed
    algos: [mme]
    settings: *max_min
    tasks:
      lightsac/DelayedAnt:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 0.2, learning_starts: 10000}
        scores: {100000: [96, 57], 300000: [33, 17], 1000000: [1671, 564], 5000000: [5151, 160]}
      lightsac/DelayedHalfCheetah:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 2, learning_starts: 10000}
        scores: {100000: [-40, 222], 300000: [2095, 779], 1000000: [3225, 1647], 5000000: [6855, 2321]}
      lightsac/DelayedHopper:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 1, learning_starts: 1000}
        scores: {100000: [474, 169], 300000: [1096, 693], 1000000: [1709, 913], 5000000: [2002, 284]}
      lightsac/DelayedWalker2d:
        settings: {algo.alpha_pi: 0.2, algo.alpha_q: 0.5, learning_starts: 1000}
        scores: {100000: [487, 47], 300000: [497, 177], 1000000: [2033, 553], 5000000: [3915, 1015]}

  - <<: *nnabla_delayed
    algos: [sac_2018, sac_v]
    settings: {<<: *sac_2018, algo.reward_scale: 5}
    tasks:
      lightsac/DelayedAnt:
        settings: {learning_starts: 10000}
        scores: {100000: [685, 111], 300000: [627, 84], 1000000: [674, 96], 5000000: [5063, 293]}
      lightsac/DelayedHalfCheetah:
        settings: {learning_starts: 10000}
        scores: {100000: [17, 43], 300000: [1783, 1314], 1000000: [3882, 2278], 5000000: [5335, 3088]}
      lightsac/DelayedHopper:
        settings: {learning_starts: 1000}
        scores: {100000: [297, 38], 300000: [544, 256], 1000000: [1105, 610], 3000000: [2966, 485]}
      lightsac/DelayedWalker2d:
        settings: {learning_starts: 1000}
        scores: {100000: [359, 55], 300000: [498, 120], 1000000: [1601, 1023], 5000000: [3715, 545]}
