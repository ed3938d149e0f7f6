"""What the recipe has besides its method: the teacher, its stored rows, fitted targets and the export."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save

import auricle
from auricle.export import fetch_model
from auricle.inference import ClipLengths, Search
from auricle.nn import to_device
from auricle.text import save_tokenizer
from auricle.training import PretrainingBrain

from .examples import Examples, nearest_rows
from .stored_rows import SAMPLE_RATE, StoredRows, rows_from
from .targets import Clusters, Components, Targets
from .teacher import Cepstra, Teacher, TrainedTeacher

_TARGETS_FILE = "targets.safetensors"
_SPELLING_FILE = "spelling.json"


class StudentBrain(PretrainingBrain):
    """Before any batch is read, it gains `targets`, and either a `store` or a `teacher` that hears each batch."""

    store: StoredRows | None = None
    teacher: Teacher | None = None

    def setup(self) -> None:
        hparams = self.hparams
        self.encoder = self.speech_encoder(self.modules["model"], hparams.normalise)
        self.method = "A teacher's student" if hparams.teacher else "HuBERT"
        self.stores_outputs = bool(hparams.teacher) and hparams.store_frames is not False
        # Fetched now, so that the run's copy of the teacher has the language model too.
        self.search = Search().for_model(hparams.teacher) if hparams.vocabulary else Search()
        if not hparams.teacher and hparams.targets == "frames":
            raise auricle.InputError(
                "targets=frames needs a model to learn from. Give --teacher, or --targets=clusters."
            )
        if not hparams.mask_prob and not hparams.unmasked_weight:
            raise auricle.InputError("With mask_prob=0 and unmasked_weight=0, no frame counts. Raise one of them.")

    def before_reading(self, datasets: dict[str, auricle.Dataset]) -> None:
        hparams = self.hparams
        device = self.ranks.device
        teacher: Teacher = TrainedTeacher(self) if hparams.teacher else Cepstra(device)
        self._check_fit_of(teacher)
        if isinstance(teacher, TrainedTeacher):
            used = [each for split, each in datasets.items() if split != "train" or hparams.this_run.trains]
            self.store = self._filled_store(teacher, used)
        self.targets: Targets = Components(teacher.width, hparams.target_width)
        if hparams.targets == "clusters":
            self.targets = Clusters(teacher.width, hparams.clusters)
        self.targets.load_state_dict(self.ranks.on_main(lambda: self._fitted_targets(teacher, datasets)))
        if self.store is None:  # or else the teacher's memory is free for training
            self.teacher = teacher
            self.targets.to(device)
        else:
            for dataset in datasets.values():
                assert isinstance(dataset.example, Examples)
                dataset.example.store = self.store
                dataset.example.targets = self.targets
        super().before_reading(datasets)

    def targets_of(self, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """For each of the student's frames: its target, and a recogniser's logits."""
        if self.teacher is None:
            rows = batch.targets.data
        else:
            rows = self.targets(self.teacher(batch.sig.data))
            frames = np.arange(batch.is_real.data.shape[1])
            nearest = nearest_rows(frames, self.encoder.hop / self.teacher.hop, rows.shape[1])
            rows = rows[:, to_device(torch.from_numpy(nearest), rows.device)]
        return rows[..., : self.targets.width], rows[..., self.targets.width :]

    def export(self, folder: Path) -> None:
        """A recogniser's student also gets its tokens, spelling and language model, and so transcribes as it is."""
        hparams = self.hparams
        if not hparams.vocabulary:
            super().export(folder)
            return
        card = (
            f"# A recogniser's student, trained with Auricle\n\nIt learnt its teacher's frames and outputs for "
            f'{self.step} updates, with no transcripts. Use it with `auricle.load(FOLDER).transcribe("talk.mp3")`, or '
            "fine-tune it with the ctc recipe, which also scores it."
        )
        if self.search.lm:
            self.search.save(folder)
            card += " Its language model is the teacher's, and holds words and phrases of that one's training text."
        self.encoder.save(folder, card)
        save_tokenizer(hparams.vocabulary, folder)
        ClipLengths.of_model(hparams.teacher).save(folder)
        if (spelling := fetch_model(hparams.teacher) / _SPELLING_FILE).is_file():
            shutil.copyfile(spelling, folder / _SPELLING_FILE)

    def card_entries(self) -> dict[str, object]:
        task = {"pipeline_tag": "automatic-speech-recognition"} if self.hparams.vocabulary else {}
        library = {} if self.encoder.has_ctc_class else {"library_name": "auricle"}
        return super().card_entries() | task | library

    def _check_fit_of(self, teacher: Teacher) -> None:
        if self.hparams.min_duration * SAMPLE_RATE < teacher.shortest:
            raise auricle.InputError(f"The teacher needs {teacher.shortest / SAMPLE_RATE:g} s. Raise min_duration.")
        if self.hparams.vocabulary and teacher.hop != self.encoder.hop:
            raise auricle.InputError(
                f"The teacher writes a token every {teacher.hop} samples, and the student every {self.encoder.hop}. "
                "Choose another student, or learn only the frames with --output_weight=0."
            )

    def _filled_store(self, teacher: TrainedTeacher, datasets: list[auricle.Dataset]) -> StoredRows | None:
        """A run keeps the choice that it began with: a teacher that hears only the crop gives other targets."""
        hparams = self.hparams
        if hparams.store_frames is False:
            return None
        root = Path(hparams.frames_folder or hparams.this_run.folder / "frames")
        store = StoredRows(teacher, root, hparams.max_store_gb)

        def choose() -> dict[str, bool]:
            return {"is_stored": hparams.store_frames is True or store.has_room_for(datasets)}

        if not hparams.this_run.began_with("teacher", lambda: self.ranks.on_main(choose))["is_stored"]:
            auricle.log.warning(
                "The teacher's frames did not fit in %s when this run began, so the teacher hears every batch. That is "
                "slower if a clip comes more than once. See frames_folder and max_store_gb.",
                root,
            )
            return None
        store.store_all(self, teacher, datasets)
        return store

    def _fitted_targets(self, teacher: Teacher, datasets: dict[str, auricle.Dataset]) -> dict[str, torch.Tensor]:
        """The run folder keeps them: on other hardware, the same audio would give other axes and centres."""
        run = self.hparams.this_run
        if run.has_begun:
            if not (run.folder / _TARGETS_FILE).is_file():
                raise auricle.InputError(f"{run.folder} has lost its {_TARGETS_FILE}. Put it back, or start a new run.")
            return load_file(run.folder / _TARGETS_FILE)
        dataset = datasets["train"] if run.trains and "train" in datasets else next(reversed(datasets.values()))
        clips = int(np.ceil(60 * self.hparams.fit_minutes / dataset.manifest.durations.mean()))
        sample = []
        for clip in dataset.sample(clips).manifest:
            self.stop.check()
            with suppress(auricle.AudioError):  # the loader reports it
                rows = rows_from(teacher, clip, self.ranks.device) if self.store is None else self.store.rows_for(clip)
                sample.append(torch.from_numpy(rows[:, : teacher.width]))
        if not sample:
            raise auricle.InputError(
                "None of the clips that the targets are fitted on can be read. Try --verify_audio."
            )
        self.targets.fit(torch.cat(sample))
        with self.outputs.file(_TARGETS_FILE) as file:
            file.write(save(self.targets.state_dict()))
        return self.targets.state_dict()
