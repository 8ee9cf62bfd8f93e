import numpy as np
import pytest
from gymnasium import spaces

from lightsac.core.errors import UserError

LINE = spaces.Box(-np.inf, np.inf, (1,))


def numbered(header):
    """Two rows in which each cell tells its column."""
    row = ",".join(f"{place}.5" for place in range(header.count(",") + 1))
    return f"{header}\n{row}\n{row}\n"


def with_actions(*actions):
    return "obs,action,reward\n" + "".join(f"{row},{action},1\n" for row, action in enumerate(actions))


@pytest.mark.parametrize(
    ("header", "observation", "action"),
    [
        ("State_X,State_Speed,ActionValve,Reward", [0, 1], [2]),
        ("obs_10,obs_2,obs_1,act,rew", [2, 1, 0], [3]),
        ("obs[0],obs[1],action[0],action[1],rewards", [0, 1], [2, 3]),
        ("s0,s1,a,r", [0, 1], [2]),
        ("obs,state_in_0,actions,action_prob,action_logp,action_mask_0,prev_actions,rewards", [0], [2]),
    ],
)
def test_usual_names_are_recognised(read, header, observation, action):
    log = read(numbered(header))
    assert (log.observation[0] - 0.5).tolist() == observation
    assert (log.action[0] - 0.5).tolist() == action


@pytest.mark.parametrize("form", ["next_obs_{}", "obs_next_{}", "obs_{}_next", "NewState_{}"])
def test_successors_are_paired_by_name(read, form):
    log = read(numbered(f"obs_x,obs_y,{form.format('y')},{form.format('x')},action,reward"))
    assert log.next_observation[0].tolist() == [3.5, 2.5]


def test_other_names_are_mapped_and_the_rest_is_listed(read):
    columns = {"observation": ["flow", "temp_*"], "action": "Valve [%]", "reward": "profit", "step": None}
    log = read(numbered("Temp_b,Temp_a,flow,Valve [%],profit,reward,step"), columns=columns)
    assert log.observation[0].tolist() == [2.5, 0.5, 1.5]
    assert (log.action[0, 0], log.reward[0]) == (3.5, 4.5)
    assert "Columns not used: reward, step." in log.notes[0]


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("state_x,action_u,config", None, "no reward column. Its columns are: state_x, action_u, config"),
        ("obs_0,state_0,action,reward", None, r"could be \[obs_0\] or \[state_0\].*data.columns.observation"),
        ("obs,action,reward,Reward", None, "data.columns.reward"),
        ("obs_x,obs_y,next_obs_x,action,reward", None, "successor of obs_y"),
        ("obs,action,profit", {"reward": "proft"}, "Did you mean profit"),
        ("obs,action,profit", {"rewards": "profit"}, "no role 'rewards'. Did you mean reward"),
        ("obs,action,gain_a,gain_b", {"reward": "gain_*"}, "takes one column"),
    ],
)
def test_unclear_columns_are_asked_for(read, header, columns, message):
    with pytest.raises(UserError, match=message):
        read(numbered(header), columns=columns)


def test_columns_fill_an_environments_dict_and_tuple(read):
    observation = spaces.Dict(goal=spaces.Box(-9, 9, (2,)), achieved_goal=LINE)
    action = spaces.Tuple((spaces.Box(-1, 1, (1,)), spaces.Discrete(3)))
    text = "obs_goal_0,obs_goal_1,obs_achieved_goal,action_0,action_1,reward\n" + "1,2,3,0.5,2,1\n" * 2
    log = read(text, spaces=(observation, action))
    assert {key: part[0].tolist() for key, part in log.observation.items()} == {
        "goal": [1, 2],
        "achieved_goal": [3],
    }
    assert (log.action[0].tolist(), log.action[1].tolist()) == ([[0.5]] * 2, [2, 2])


def test_bounds_come_from_the_data_with_a_notice(read):
    log = read(with_actions(0.5, 70.5, 100))
    assert log.action_space == spaces.Box(0.5, 100, (1,))
    assert any("taken from the data: 0.5 to 100" in note for note in log.notes)


def test_a_constant_action_gets_room(read):
    space = read(with_actions(7.5, 7.5)).action_space
    assert 7.4 < space.low[0] < 7.5 < space.high[0] < 7.6


@pytest.mark.parametrize(
    "bounds", [{"action_low": -1, "action_high": [1]}, {"spaces": (LINE, spaces.Box(-1, 1, (1,)))}]
)
def test_actions_outside_known_bounds_are_counted(read, bounds):
    log = read(with_actions(-1, 0.5, 1.5, -4), **bounds)
    assert log.action_space == spaces.Box(-1, 1, (1,))
    assert any("2 action values (50%) lie outside" in note for note in log.notes)


def test_actions_that_may_be_normalised_are_asked_about(read):
    text, task = with_actions(*[-1, 0.5, 1] * 70), (LINE, spaces.Box(-2, 2, (1,)))
    with pytest.raises(UserError, match=r"data\.rescale_actions=true.*data\.action_high=2"):
        read(text, spaces=task)
    assert read(text, spaces=task, action_high=2).action.max() == 1
    log = read(text, spaces=task, action_low=-1, action_high=1, rescale_actions=True)
    assert log.action[:3, 0].tolist() == [-2, 1, 2]


@pytest.mark.parametrize(
    ("actions", "settings", "space"),
    [
        ((0, 2, 1), {}, spaces.Discrete(3)),
        ((60.0, 70.0, 80.0), {}, spaces.Box(60, 80, (1,))),
        ((60, 70, 80), {}, spaces.Box(60, 80, (1,))),
        ((0.0, 1.0), {"action_kind": "discrete"}, spaces.Discrete(2)),
        ((1, 3), {"action_kind": "discrete"}, spaces.Discrete(3, start=1)),
        ((0, 1), {"action_kind": "discrete", "action_high": 4}, spaces.Discrete(5)),
        ((0, 2), {"action_kind": "continuous"}, spaces.Box(0, 2, (1,))),
        (('"[0, 1]"', '"[2, 0]"'), {}, spaces.MultiDiscrete([3, 2])),
    ],
)
def test_the_kind_of_whole_number_actions(read, actions, settings, space):
    log = read(with_actions(*actions), **settings)
    assert log.action_space == space
    assert all(action in space for action in log.action)


@pytest.mark.parametrize(
    ("actions", "settings", "message"),
    [
        ((0.0, 1.0, 2.0), {}, "classes or amounts.*data.action_kind"),
        ((-1, 0, 1), {}, "classes or amounts"),
        ((0, 0.5), {"action_kind": "discrete"}, "line 3, column action: 0.5 is not a class"),
        ((0, 2), {"spaces": (LINE, spaces.Discrete(2))}, "line 3, column action: 2 is not in"),
        ((0, 1), {"spaces": (LINE, spaces.Discrete(2)), "action_kind": "continuous"}, "contradicts"),
        ((0, 1), {"spaces": (spaces.Box(0, 1, (3,)), spaces.Discrete(2))}, r"shape \(1,\).*shape \(3,\)"),
        ((0, 1), {"spaces": (LINE, LINE)}, "dimension 0 needs finite bounds"),
        ((0, 1), {"spaces": (LINE, spaces.Box(-2, 2, (1,))), "action_low": -1}, "data.rescale_actions"),
        ((0, 1), {"rescale_actions": True}, "env.id"),
        ((0, 1), {"action_low": 1, "action_high": 1}, "must lie below"),
        ((0, 1), {"action_low": [0, 0]}, "one finite number"),
        ((0, 1), {"action_high": float("inf")}, "one finite number"),
    ],
)
def test_actions_that_make_no_sense_are_refused(read, actions, settings, message):
    with pytest.raises(UserError, match=message):
        read(with_actions(*actions), **settings)
