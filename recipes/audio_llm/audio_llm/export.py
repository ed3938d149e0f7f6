"""Writing an export: what was trained and the names of the frozen parts, or on request the whole model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import auricle
from auricle.data import read_label
from auricle.encoders import merged_weights
from auricle.export import describe_source, save_export
from auricle.files import read_json

from .network.build import KIND, describe
from .network.encoders import own_export
from .network.model import AudioLLM
from .tasks import TRANSCRIBING, TRANSLATING
from .translation import Memory

_MOST_QUESTIONS = 100  # but all those of the tasks that are decoded in ways of their own
_SETTINGS = ("clip_seconds", "piano_seconds", "max_answer_tokens", "beam_size", "ctc_weight")


def export_model(model: AudioLLM, hparams: Any, step: int, folder: Path, memory: Memory | None = None) -> None:
    questions = _questions(Path(hparams.manifest_folder, "train.csv"))
    config = describe(model) | {key: getattr(hparams, key) for key in _SETTINGS} | {"questions": questions}
    card = (
        f"# An audio LLM, trained with Auricle\n\nUpdates: {step}. Tasks: "
        f"{', '.join(sorted(set(questions.values())))}. Use it with `auricle.load(FOLDER).ask(audio, question)`, or "
        "with `ask.py` of the audio_llm recipe. `config.json` lists questions that it was trained on."
    )
    if memory:
        replace(memory, validation=_translation_scores(hparams.this_run.folder, step)).save(folder)
        card += " `translations.json` holds every training sentence that has a translation."
    if hparams.export_whole or not model.source_of_frozen:
        weights = merged_weights(model)
    else:
        left_out = set(model.left_to_sources())
        weights = {name: weight for name, weight in model.state_dict().items() if name not in left_out}
        frozen = _frozen_parts(model, own_export(hparams.init_from))
        config |= {"frozen": frozen, "lora": model.lora}
        needs = " and ".join(f"its {part} from `{facts['name']}`" for part, facts in frozen.items())
        card += f"\n\nIt holds only what was trained, and takes {needs}."
        auricle.log.info("The export takes %s. For one that stands alone, add --export_whole=True.", needs)
    save_export(folder, KIND, weights, config, card)
    hparams.tokens.save(folder)


def _translation_scores(run: Path, step: int) -> dict[str, float]:
    """On validation, if the weights of that step were the ones scored."""
    results = read_json(run / "results.json")
    valid = results.get("valid", {}) if results.get("step") == step else {}
    prefix = f"task/{TRANSLATING}/" if f"task/{TRANSLATING}/chrf" in valid else f"{TRANSLATING}/"
    return {name: valid[prefix + name] for name in ("chrf", "nearest_chrf") if prefix + name in valid}


def _frozen_parts(model: AudioLLM, audio_llm: str | None) -> dict[str, dict[str, object]]:
    return {
        part: {**describe_source(source), "is_audio_llm": source == audio_llm, "digest": model.frozen_digest(part)}
        for part, source in model.source_of_frozen.items()
    }


def _questions(manifest: Path) -> dict[str, str]:
    """Questions of the training set, each with its task."""
    questions: dict[str, str] = {}
    for _, task, asked in read_label(manifest, "task", "questions"):
        if len(questions) < _MOST_QUESTIONS or task in ("piano", TRANSCRIBING, TRANSLATING):
            questions |= dict.fromkeys(json.loads(asked), task)
    return questions
