"""A policy as one C99 file, compiled with every warning as an error and called by a program of its own."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import lightsac
from lightsac.__main__ import main
from lightsac.policy.export.file import default_path, export
from lightsac.policy.trained import TrainedPolicy
from tests.deployment.test_plant import RATE, jumpy, readings, tank
from tests.deployment.test_state import Accumulating, saved
from tests.helpers import online

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")

PROGRAM = r"""
#include <stdio.h>
#include "policy.c"

int main(void)
{
    policy_state state;
    float reading[POLICY_READINGS], action[POLICY_ACTIONS];
    int i;
    policy_reset(&state);
    for (;;) {
        for (i = 0; i < POLICY_READINGS; i++) if (scanf("%f", &reading[i]) != 1) return 0;
        for (i = 0; i < POLICY_ACTIONS; i++) if (scanf("%f", &action[i]) != 1) return 1;
        printf("%d", policy_act(&state, reading, action, action));
        for (i = 0; i < POLICY_ACTIONS; i++) printf(" %.17g", action[i]);
        printf("\n");
    }
}
"""


def run_in_c(rows):
    """Each row holds a reading and the applied actions. Each answer holds the verdict and the actions."""
    Path("main.c").write_text(PROGRAM)
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
    subprocess.run(["cc", *strict, "main.c", "-o", "main", "-lm"], check=True)
    text = " ".join(str(float(value)) for row in rows for value in row)
    answer = subprocess.run(["./main"], input=text, capture_output=True, text=True, check=True).stdout
    return np.array([line.split() for line in answer.splitlines()], float)


def test_a_sequence_with_overrides_and_faults_is_acted_on_as_in_python():
    policy = jumpy(tank(), lightsac.IQL, action_rate=RATE, net={"activation": "gelu"})
    main(["export", "policy.ckpt", "--format", "c"])
    source = Path("policy.c").read_text()
    assert source.index("POLICY_IN_MODE") < source.index("POLICY_IN_LEVEL") < source.index("POLICY_IN_SET_POINT")
    rows, expected = [], []
    for step, reading in enumerate(readings(200)):
        reading["Level"] += {50: np.nan, 90: 8}.get(step, 0)
        override = {0: 1050.0, 120: 1020.0}.get(step, np.nan)
        rows.append([reading["Mode"] == "Night", reading["Level"], reading["Set Point"], np.nan, override])
        if step == 50:
            expected.append([False, *expected[-1][1:]])
        else:
            action = policy.act(reading | {"Valve": override})
            expected.append([policy.supports(reading), action["Pump"] == "ON", action["Valve"]])
    found = run_in_c(rows)
    np.testing.assert_allclose(found, expected, atol=2e-3, rtol=0)
    assert np.flatnonzero(found[:, 0] == 0).tolist() == [50, 90]
    assert 0.99 * RATE < np.abs(np.delete(np.diff(found[:, 2]), 119)).max() <= RATE
    assert default_path("policy.ckpt", "c") == Path("policy.c")


def test_a_policys_own_history_is_kept():
    export(saved(Accumulating), "policy.c")
    found = run_in_c([[1, np.nan], [1, np.nan], [1, -1], [np.nan, np.nan], [1, np.nan]])
    np.testing.assert_allclose(found, [[1, 0.1], [1, 0.15], [1, 0.8], [0, 0.8], [1, -0.3]], atol=1e-6)


def test_names_stay_text():
    names = ["a */ int x; /* b", "a ??/", "a\\", 'a\n#error "', "温度", "A"]
    frame = tank()[["Valve (%)", "reward"]].assign(**{name: tank(seed=i)["Level"] for i, name in enumerate(names)})
    derive = {"twice": '2 * "A" /* \\ */ -- \\'}
    policy = jumpy(frame, columns={"observation": [*names, "twice"], "action": "Valve"}, derive=derive)
    export(policy, "policy.c")
    reading = np.float32([30, 25, 35, 28, 31, 22, 44])
    assert run_in_c([[*reading, np.nan]])[0, 1] == pytest.approx(policy.act(reading).item())


def test_a_policy_without_a_log_flags_only_dead_readings():
    model = lightsac.BC(online("Pendulum-v1").spec)
    model.policy = nn.Sequential(nn.Linear(3, 8), nn.SiLU(), nn.Linear(8, 8), nn.ELU(), nn.Linear(8, 1), nn.Tanh())
    policy = TrainedPolicy(model.actor_of(0))
    export(policy, "policy.c")
    found = run_in_c([[1, 0, 3, 0], [1, np.inf, 3, 0]])
    np.testing.assert_allclose(found, [[1, policy.act([1, 0, 3]).item()], [0, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("algorithm", "net", "named"),
    [
        (lightsac.SAC, {"memory": "gru"}, "net.memory"),
        (lightsac.FQL, {}, "random draws"),
        (lightsac.SAC, {"trunk": {"_target_": "lightsac.Simba"}}, "layer_norm"),
    ],
)
def test_other_policies_are_refused_by_name(algorithm, net, named):
    model = algorithm(online("Pendulum-v1").spec, net={"hidden": [8]} | net)
    with pytest.raises(lightsac.UserError, match=named):
        export(TrainedPolicy(model.actor_of(0)), "policy.c")
    assert not Path("policy.c").exists()
