# An Optuna search over CQL's main settings. Needs the optuna extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0  # a diverged trial does not end the search
    sampler:
      seed: 0  # so that a repeated command proposes the same trials, and skips them
    params:
      experiment: quickstart
      ++algo.penalty_weight: tag(log, interval(0.1, 20))
      ++algo.lr: tag(log, interval(1e-4, 3e-3))
