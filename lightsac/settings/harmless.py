"""The keys that do not change what a run learns. Resuming, sweeps and reports all go by these lists."""

# They may change on resuming, name no job of a sweep, and keep no seeds apart.
HARMLESS_KEYS = (
    "run_dir",
    "choices",
    "eval",
    "objects.eval_env",
    "log",
    "logger",
    "wandb",
    "checkpoint",
    "callbacks",
    "objects.callbacks",
    "compile",
    "env.resume",
    "trainer.max_time",
    "trainer.profiler",
    "trainer.enable_model_summary",
    "trainer.detect_anomaly",
    "apex.address",
    "apex.timeout",
    "apex.remote",
)

# Of those, the ones that change what a score means. Scores are compared only where these agree.
SCORING_KEYS = ("eval.env", "eval.max_steps", "objects.eval_env")

# They say only where a log lies and how its bytes are read. The hash of its content guards what comes out.
FILE_KEYS = (
    "data.path",
    "data.id",
    "data.delimiter",
    "data.decimal",
    "data.header",
    "data.header_line",
    "data.encoding",
    "data.sheet",
    "data.rules_off",
    "data.cameras",
    "data.date_format",
)
