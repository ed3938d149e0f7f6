"""A typed view of the keys that the library reads. `defaults.yaml` has their defaults, limits and comments."""

from typing import TYPE_CHECKING, Literal, Protocol


class Values(Protocol):
    def __getitem__(self, key: str, /) -> object: ...


class View:
    """Its annotated attributes are read from `values` at each use, so a recipe's later changes count."""

    def __init__(self, values: Values) -> None:
        self._values = values

    if not TYPE_CHECKING:  # so that mypy refuses a key that is not declared

        def __getattr__(self, key: str) -> object:
            if key not in type(self).__annotations__:
                raise AttributeError(key)
            return self._values[key]


class Options(View):
    """The plain values. `training.parts.Parts` has the objects."""

    data_folder: str | None
    output_folder: str
    mode: str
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

    micro_batch_seconds: float | Literal["auto"]
    fixed_accumulation: int | None
    shards_at_once: int | None
    max_steps: int
    max_epochs: int | None
    max_minutes: float | None
    schedule_steps: int
    max_grad_norm: float | None
    ema_decay: float | None
    ema_warm_up: bool

    device: str
    precision: str
    parallel: Literal["ddp", "fsdp"]
    compile: bool
    gradient_checkpointing: bool
    num_workers: int | Literal["auto"]
    num_threads: int | Literal["auto"]
    audio_cache_gb: float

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
    best_is: str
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

    # Set by the job, once it knows where this mode reads and writes.
    manifest_folder: str
    results_folder: str

    @property
    def tables(self) -> dict[str, str]:
        """The user's own tables, by split."""
        given = {"train": self.train_csv, "valid": self.valid_csv, "test": self.test_csv}
        return {split: table for split, table in given.items() if table}

    @property
    def only_scores(self) -> bool:
        """Whether the data is there to be scored, so that none of it need be kept for training."""
        return self.mode == "evaluate"


class UnlabelledOptions(View):
    """The keys of a recipe that also learns from untranscribed audio. Its YAML has the defaults and comments."""

    unlabelled_folder: str | None
    unlabelled_seconds: float


class PretrainingOptions(View):
    """The keys that the pre-training recipes share. Their YAMLs have the defaults and comments."""

    min_duration: float
    crop_seconds: float
    eval_crop_seconds: float | None

    probe_folder: str | None
    probe_every: int | None
    probe_layer: int | None
    probe_steps: int
    probe_minutes: float
