end-of-epoch: false
format_version: 2
healthy: true
step: 3
unixtime: 1798524824.7874994
valid: null
