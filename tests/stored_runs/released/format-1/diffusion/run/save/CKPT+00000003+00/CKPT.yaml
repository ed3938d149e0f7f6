end-of-epoch: false
format_version: 1
healthy: true
step: 3
unixtime: 1798276754.1277375
valid: null
