"""`lightsac --help`, and `lightsac help TOPIC` for an algorithm's settings or a section of keys."""

import re
import textwrap

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.keys import is_under
from lightsac.core.paths import CONF, config_options
from lightsac.core.targets import allow, find

EXAMPLES = """\
lightsac trains reinforcement-learning policies, online or from logged data.

Examples
  lightsac experiment=quickstart
  lightsac algo=cql data=hopper-medium
  lightsac algo=sac env=hopper logger=wandb
  lightsac algo=sac env.id=my_module:MyTask-v0
  lightsac algo=cql data=file data.path=log.csv
  lightsac algo=sac env=pendulum 'seeds=[0,1,2]'
  lightsac -m algo=sac,demme env=pendulum seed=0,1,2
  lightsac algo=cql --cfg job          (every value that the run would use)
  lightsac help cql                    (what an algorithm's settings mean)
  lightsac help eval                   (the same for net, env, replay, steps or any other key)
"""


def overview(commands: dict[str, str]) -> str:
    lines = [EXAMPLES, "Groups (GROUP=OPTION)"]
    lines += [_wrapped(", ".join(options), f"  {group:<12}", 14) for group, options in config_options().items()]
    lines.append("\nCommands (lightsac COMMAND --help)")
    lines += [f"  {name:<12}{purpose}" for name, purpose in commands.items()]
    return "\n".join(lines)


def on(topic: str) -> str:
    from lightsac.run.config import documented_keys
    from lightsac.settings.described import keys_of

    algorithms, keys = config_options()["algo"], documented_keys()
    if (name := topic.removeprefix("algo=")) in algorithms:
        return _preset(name, algorithms)
    if topic.startswith("algo."):
        topic = "algo"
    elif topic.rpartition(".")[2][:1].isupper() and "." in topic:  # a user's own class
        allow({"_target_": topic})
        settings = find(topic, "algo", find("lightsac.Algorithm", "lightsac")).Settings
        topic, keys = "algo", [key for key in keys_of(settings, "algo.") if key.name.count(".") == 1]
    if not (found := [key for key in keys if is_under(key.name, [topic.partition("=")[0]])]):
        topics = [*algorithms, *dict.fromkeys(key.name.partition(".")[0] for key in keys)]
        hint = did_you_mean(topic, topics + [key.name for key in keys])
        raise UserError(f"There is no help on {topic}.{hint} Topics: {', '.join(topics)}.")
    return "\n".join(f"{key.name}={key.typed}\n{_wrapped(key.description, '    ', 4)}" for key in found)


def _preset(name: str, algorithms: list[str]) -> str:
    """Its own file, after that of the algorithm which it changes."""
    text = (CONF / "algo" / f"{name}.yaml").read_text(encoding="utf-8")
    parents = [_preset(parent, algorithms) for parent in re.findall(r"(?m)^  - (\w+)$", text) if parent in algorithms]
    return "\n\n".join([*parents, re.sub(r"# @package.*\n|defaults:\n(  - .*\n)*\n*", "", text).strip()])


def _wrapped(text: str, first: str, indent: int) -> str:
    return textwrap.fill(text, 100, initial_indent=first, subsequent_indent=" " * indent, break_on_hyphens=False)
