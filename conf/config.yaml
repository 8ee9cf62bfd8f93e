# Every key and its default: lightsac algo=NAME --cfg job
defaults:
  - schema_defaults
  - _self_
  - algo: null
  - net: null
  - rewards: null
  - env: null
  - data: null
  - callbacks: []
  - experiment: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# lightsac writes the run folders itself, so that a repeated command finds them again.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${run_dir}
    subdir: .
