end-of-epoch: false
format_version: 1
healthy: true
step: 3
unixtime: 1798276712.5613332
valid: null
