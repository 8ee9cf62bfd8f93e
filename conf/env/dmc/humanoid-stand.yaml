# @package env
id: dm_control/humanoid-stand-v0
action_repeat: 2
