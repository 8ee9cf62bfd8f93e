# Keeps the weights of the three best evaluations, in checkpoints/model_checkpoint.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: eval/return_mean
  mode: max
  save_top_k: 3
  save_weights_only: true
