lr: 0.01
log_every: 1
micro_batch_seconds: 2.0
valid_share: 0.3
modules:
  model: !new:torch.nn.Sequential
    - !new:torch.nn.Linear [8, 4, False]
    - !new:torch.nn.BatchNorm1d [4]
