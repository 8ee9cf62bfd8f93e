# @package env
id: dm_control/humanoid-run-v0
action_repeat: 2
