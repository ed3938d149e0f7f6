"""A typed view of the keys that the library reads. `defaults.yaml` has their defaults, limits and comments."""

from auricle.declared import Declared
from auricle.view import View


class Options(Declared):
    """The plain values of the keys in `defaults.yaml`. `training.parts.Parts` has the objects."""

    # Set by the job, once it knows where this mode reads and writes.
    output_folder: str
    max_steps: int
    schedule_steps: int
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
