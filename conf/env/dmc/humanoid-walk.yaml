# @package env
id: dm_control/humanoid-walk-v0
action_repeat: 2
