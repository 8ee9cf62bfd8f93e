"""The Trainer arguments that mean the same here as anywhere, and what stands in for the others."""

TRAINER_KEYS = (
    *("accelerator", "devices", "num_nodes", "strategy", "precision"),
    *("deterministic", "benchmark", "profiler", "detect_anomaly", "max_time", "fast_dev_run", "enable_model_summary"),
)
INSTEAD = {
    "max_steps": "steps",
    "max_epochs": "steps",
    "gradient_clip_val": "algo.max_grad_norm",
    "accumulate_grad_batches": "algo.batch_size",
    "log_every_n_steps": "log.every",
    "val_check_interval": "eval.every",
    "limit_val_batches": "eval.episodes",
    "logger": "logger",
    "callbacks": "callbacks.NAME._target_",
    "default_root_dir": "run_dir",
}
