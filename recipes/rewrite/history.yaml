# What stored runs of earlier releases need. A new copy of the recipe has no such file.
# By the release that added it: each key that those runs lack, with the value that does what they did.
added_keys:
  2:
    blocks: one
    min_agreement: auto
    minimise: operations
    target_factor: null
    cost_shares: null
    trial_share: 0.2
    trial_examples: 96
    turns: 4
    turn_share: 0.4
    block_loss_weight: 4.0
    shift_share: 0.125
    pixel_range: []
    pixel_mean: []
    pixel_std: []
    labels: auto
    label_column: null
    classes: []
    split: auto
    cost_share: 0.4
    start_examples: 256
    inner_width: 1.0
  3:
    runtime: null
    max_arena: 0
    int8_scope: block
    calibration_examples: 100
