# What stored runs of earlier releases need. A new copy of the recipe has no such file.
# By the release that added it: each key that those runs lack, with the value that does what they did.
added_keys:
  2:
    paraphrase_separator: '|'
    validate_at_start: false
    shuffled_control: false
    beam_size: 1
    export_whole: true
  3:
    exact_text: false
    encoder_outputs: []
    frames_precision: same
    listener_blocks: 0
    listener_width: 256
    listener_components: 512
    time_mask_prob: 0.3
    channel_mask_prob: 0.3
    ctc_loss_weight: 1.0
    ctc_weight: 0.6
    subwords: 0
    translate_from: audio
    misheard_share: 0.05
