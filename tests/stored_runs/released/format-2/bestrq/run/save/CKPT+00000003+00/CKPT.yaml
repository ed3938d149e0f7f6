end-of-epoch: false
format_version: 1
healthy: true
step: 3
unixtime: 1798682306.428683
valid: null
