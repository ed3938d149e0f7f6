from itertools import islice

import numpy as np
import pytest
import soundfile
import torch

from auricle.data.scanning import scan
from auricle.data.sources.audio_file import AudioFile
from auricle.encoders import load_encoder
from auricle.inference import ClipLengths, Search
from auricle.text import Vocabulary, save_tokenizer, write_ngram_model
from support import CTC, SAMPLES, settings
from support.small_encoders import save_small

CARD = """---
license: cc-by-nc-4.0
---

- `<b>base</b>` is under the licence `cc-by-nc-4.0`, which this model carries on. **It allows no commercial use.**

| split | examples | hours | wer_whole | cer_whole | wer | cer | wer_lm | cer_lm | speakers |
| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |
| valid | 63 | 0.06 |  |  | 0.7037 | 0.2266 | 0.5783 | 0.1928 | known speakers |
| test | 351 | 0.30 | 0.7791 | 0.3518 | 0.9206 | 0.3945 | 0.8225 | 0.3769 | new speakers |
"""


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """A random Whisper that writes Hebrew letters, with a language model. Its weights lose nothing in fp16."""
    folder = tmp_path_factory.mktemp("run") / "export"
    vocabulary = Vocabulary.of("אבגדה<&")
    encoder = load_encoder(save_small("whisper", folder.with_name("base")), True, may_lack=("lm_head",))
    encoder.new_head(len(vocabulary))
    with torch.no_grad():
        encoder.model.lm_head.weight *= 12
        encoder.model.lm_head.bias[[vocabulary.blank, vocabulary.space, 1]] += torch.tensor([5.0, 3.0, -50.0])
    encoder.model.half().float()
    encoder.save(folder)
    save_tokenizer(vocabulary, folder)
    write_ngram_model(["אב|גד|הא", "בג|דה<&"], 3, folder.with_name("m.arpa"))
    Search(lm=str(folder.with_name("m.arpa")), beam_size=8, word_bonus=0.5).save(folder)
    ClipLengths(usual_seconds=3.0, longest_seconds=2.0, is_speech=True).save(folder)
    (folder / "README.md").write_text(CARD, "utf-8")
    return folder


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """Five clips of speech, with pauses between them."""
    clips = islice(sorted(path for path in SAMPLES.glob("valid/**/*.*") if path.suffix != ".csv"), 5)
    waves = [np.pad(AudioFile(str(path)).read(16000), (0, 24000)) for path in clips]
    path = tmp_path_factory.mktemp("talk") / "שיחה & 1.wav"
    soundfile.write(path, np.concatenate(waves), 16000, "FLOAT")
    return path


@pytest.fixture
def learnt_from():
    """The texts that the ctc recipe would train on in a folder."""

    def texts(folder):
        values = settings(f"--data_folder={folder}", "--min_duration=0.1", recipe=CTC).values()
        return [clip.labels["wrd"] for clip in scan(values, need_text=True) if not clip.reason]

    return texts
