# What stored runs of earlier releases need. A new copy of the recipe has no such file.
# By the release that added it: each key that those runs lack, with the value that does what they did.
added_keys:
  2:
    train_only: all
    encoder_layers: null
    target_lang: null
    lora_rank: 16
    lora_alpha: 32.0
    lora_dropout: 0.0
    head_convolutions: auto
    head_width: 256
    head_blank_bias: 0.0
    encoder_lr_share: 1.0
    encoder_warmup_steps: 0
    architecture: wav2vec2
    frame_stack: 4
    conv_kernel: 31
    position_reach: 32
    score_speakers: false
    unlabelled_folder: null
    unlabelled_seconds: 15.0
    labelled_share: 0.5
    self_training_from: 0.25
    teacher_decay: 0.99
    min_confidence: 0.6
    student_time_mask_prob: 0.65
    student_channel_mask_prob: 0.25
    letters: null
    tag_brackets: null
    merge_lora: false
    export_onnx: false
    machine_transcripts: true
    lm: null
    lm_text: null
    lm_word_order: 4
    lm_character_order: 6
    lm_prune: auto
    lm_tuning_minutes: 15.0
    lm_weight: auto
    word_bonus: auto
    beam_size: auto
  3:
    head_blocks: 0
    head_layers: []
    top_share: auto
    frames_folder: null
    whole_minutes: 60.0
    check_minutes: 60.0
    report_clips: 4
    brackets_in_words: false
    join_share: 0.0
    join_seconds: 15.0
    steps_for_an_hour: 3000
    consistency_weight: 0.0
