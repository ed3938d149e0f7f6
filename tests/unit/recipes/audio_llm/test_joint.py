import itertools

import pytest
import torch
import torch.nn.functional as F

from audio_llm.network.build import build_decoder
from audio_llm.network.encoders import MelConvolutions
from audio_llm.network.joint import JointScores
from audio_llm.network.listener import Heard, Listener
from audio_llm.network.model import AudioLLM
from audio_llm.network.tokens import Tokens

BLANK, END, A, B = 1, 2, 3, 4


def ctc_score(spelling, text):
    target = torch.tensor([text], dtype=torch.long)
    return -F.ctc_loss(spelling[:, None].double(), target, [len(spelling)], [len(text)], BLANK, reduction="sum")


@pytest.mark.parametrize("text", [[], [A], [A, A], [A, B, B, A], [B] * 5])
def test_the_scores_of_a_texts_tokens_add_up_to_torchs_ctc(text):
    spelling = torch.randn(9, 5, generator=torch.Generator().manual_seed(0)).mul(3).log_softmax(-1)
    joint = JointScores([spelling], [1.0], BLANK, END)
    steps = enumerate([*text, END])
    total = sum(joint(torch.tensor([text[:at]]), torch.zeros(1, 5))[0, token] for at, token in steps)
    assert total == pytest.approx(float(ctc_score(spelling, text)), abs=1e-4)


@pytest.fixture
def model():
    torch.manual_seed(0)
    decoder = build_decoder(Tokens.of_characters(["ab"]), None, 16, 1, 2, 64)
    return AudioLLM(MelConvolutions(512, 32, 16, 1), decoder, 2, None).eval()


@pytest.mark.parametrize("beams", [1, 3])
def test_a_decoder_that_would_loop_writes_what_was_said_and_other_tasks_are_left_alone(model, beams):
    model.decoder.lm_head = torch.nn.Linear(16, 5)
    model.decoder.lm_head.bias.data[A] = 5
    said = torch.tensor([BLANK, B, B, BLANK, B, A, BLANK, BLANK])
    heard = Heard([torch.zeros(8, 16)] * 2, (20.0 * F.one_hot(said, 5)).log_softmax(-1).expand(2, -1, -1))
    answers = model.generate(heard.frames, [[1, 2]] * 2, 20, beams, model.joint_scores(heard, [0.6, 0.0]))
    assert answers == [[B, B, A, END], [A] * 20]


def test_only_transcripts_count_in_the_listeners_loss_whatever_the_padding():
    torch.manual_seed(0)
    listener = Listener(6, 5, BLANK, blocks=1, width=8, components=0).eval()
    frames = [torch.randn(count, 6) for count in (7, 12, 9)]
    texts = [[A, A], [B, A, B], None]
    alone = (
        ctc_score(listener([clip]).spelling[0], text)
        for clip, text in itertools.islice(zip(frames, texts, strict=True), 2)
    )
    assert listener.loss(listener(frames), texts).item() == pytest.approx(-sum(alone).item(), 1e-5)
