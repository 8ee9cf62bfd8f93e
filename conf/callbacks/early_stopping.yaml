# Ends the run when five evaluations in a row bring no better return.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: eval/return_mean
  mode: max
  patience: 5
