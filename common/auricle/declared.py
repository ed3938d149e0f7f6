"""Written by tools/write_reference.py from `defaults.yaml`. Edit that, and run it."""

from typing import Literal

from auricle.view import View


class Declared(View):
    data_folder: str | None
    output_folder: str | None
    mode: Literal["train", "prepare", "check", "evaluate", "export", "watch"]
    seed: int
    init_from: str | None
    warm_start: str | None
    accept_changes: bool
    overwrite: bool
    train_csv: str | None
    valid_csv: str | None
    test_csv: str | None
    audio_column: str | None
    text_column: str | None
    speaker_column: str | None
    encoding: str | None
    tier: str | list[str] | None
    max_overlap: float
    use_listings: bool
    use_split_folders: bool
    split_column: str | None
    valid_share: float
    test_share: float
    group_column: str | None
    hold_out: Literal["auto", "recordings"]
    remember_splits: bool
    match_held_out: Literal["sound", "path"]
    max_held_out_hours: float
    min_duration: float
    max_duration: float | None
    channel: int | None
    verify_audio: bool
    recheck_data: bool
    speech_only: bool
    speech_threshold: float
    speech_pause_seconds: float
    speech_max_seconds: float
    drop_duplicates: bool
    update_seconds: float
    micro_batch_seconds: float | Literal["auto"]
    min_accumulation: int
    fixed_accumulation: int | None
    update_ramp_steps: int
    update_ramp_from: float
    length_buckets: int
    sorting: Literal["random", "ascending", "descending"]
    shards_at_once: int | None
    max_steps: int | Literal["auto"]
    max_epochs: int | None
    max_minutes: float | None
    fit_schedule: bool
    schedule_steps: int | None
    lr: float
    warmup_share: float
    warmup_steps: int | None
    hold_share: float
    lr_decay: Literal["linear", "cosine", "exponential", "late", "constant"]
    final_lr_share: float
    weight_decay: float
    max_grad_norm: float | None
    ema_decay: float | None
    ema_warm_up: bool
    device: str
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    parallel: Literal["ddp", "fsdp"]
    compile: bool
    gradient_checkpointing: bool
    num_workers: int | Literal["auto"]
    num_threads: int | Literal["auto"]
    audio_cache_gb: float
    timeout_minutes: float
    hang_minutes: float
    log_every: int
    valid_every: int
    max_eval_batches: int | None
    checkpoint_every: int
    checkpoint_minutes: float | None
    save_in_background: bool
    keep_checkpoints: int
    milestone_every: int | None
    checkpoint: int | Literal["last", "best"]
    best_metric: str
    best_is: Literal["lowest", "highest"]
    profile_steps: list[int]
    tensorboard: bool
    wandb_project: str | None
    wandb_entity: str | None
    wandb_name: str | None
    check_micro_batches: int
    check_cleaning_minutes: float
    watch_export: bool
    watch_test: bool
    watch_poll_seconds: float
    watch_timeout_minutes: float
    max_nonfinite_updates: int
    max_failed_share: float
