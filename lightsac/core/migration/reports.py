"""What a report must know about the runs and the reports of formats 1 and 2."""

from pathlib import Path
from typing import Any

from lightsac.core.migration.tasks import CLIP_OF_FORMAT_1

REWARD_AIDS = ("ClipReward", "NormalizeReward")
# What a run did before each of these settings existed. Every other added setting was off: null, false, 0 or empty.
BEFORE_THE_SETTING_EXISTED = {
    "algo.alpha_loss": "log",
    "algo.best_of": "1",
    "algo.chunk": "1",
    "algo.flow_steps": "10",
    "algo.head": "mean",
    "data.missing": "refuse",
    "eval.max_steps": "100000",
    "net.log_std": "clamp",
    "net.log_std_range": "[-20,2]",
}
# Found near the start of each kind of file that those reports held.
MARKS = {
    ".md": b"# Report\n",
    ".tex": rb"% Needs \usepackage{booktabs,graphicx}",
    ".csv": b"task,method,",
    ".html": b"<title>lightsac report</title>",
    ".png": b"PNG",
    ".pdf": b"%PDF",
    ".svg": b"Matplotlib",
}
WRITING_SECONDS = 5


def aids_in_the_score(config: dict[str, Any], version: int) -> list[str]:
    """Format 1 scored the rewards that these wrappers gave. Later ones score the task's own."""
    env = config.get("env")
    if version > 1 or not isinstance(env, dict):
        return []
    return [name for name in REWARD_AIDS if name in str(env.get("wrappers"))]


def without_idle_differences(config: dict[str, Any]) -> dict[str, Any]:
    """A migrated config, with today's default where the old one had no effect on the run."""
    algo = config.get("algo")
    if not isinstance(algo, dict) or algo.get("observation_clip") != CLIP_OF_FORMAT_1:
        return config
    if algo.get("normalize_observations") or "NormalizeObservation" in str(config.get("env")):
        return config
    return config | {"algo": algo | {"observation_clip": "range"}}


def is_from_an_unlisted_report(file: Path, folder: Path) -> bool:
    """Those reports kept no list of their files. They wrote them all in one go: the texts, curves.png, the figures.

    So a file counts only if it has its kind's mark, and its time of change still has its place in that order.
    """
    page, picture = folder / "report.html", folder / "curves.png"
    if not all(path.is_file() and _is_marked(path) for path in (page, picture, file)):
        return False
    changed, picture_changed = file.stat().st_mtime, picture.stat().st_mtime
    if file.suffix in (".pdf", ".svg"):
        return 0 <= changed - picture_changed <= WRITING_SECONDS
    if file == picture:
        figures = [figure.stat().st_mtime for figure in folder.glob("paper/*.pdf")]
        return changed <= max(figures, default=page.stat().st_mtime + WRITING_SECONDS)
    return 0 <= picture_changed - changed <= WRITING_SECONDS


def _is_marked(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix in MARKS and MARKS[path.suffix] in file.read(2000)
