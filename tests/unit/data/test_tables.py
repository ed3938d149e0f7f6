import csv
import io
import random

import pytest

from auricle import InputError
from auricle.files import assuming_encoding
from support import scanned, write_audio

TEXTS = ["007", "NA", "null", "$5", 'she said "café", twice; really', "two\nlines"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for number in range(len(TEXTS)):
        write_audio(folder / f"clips é/{number}.wav", 1.5)
    (folder / "lists").mkdir()
    return folder


def read(folder, content, *options, name="t.csv"):
    path = folder / "lists" / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return scanned(f"--data_folder={folder}", f"--train_csv={path}", *options)


@pytest.mark.parametrize("seed", range(60))
def test_a_table_as_people_save_it_equals_the_clean_one(folder, seed):
    pick = random.Random(seed).choice
    delimiter, end = pick(",;\t"), pick(["\n", "\r\n", "\r"])
    texts = [text.replace("\n", " ") if delimiter == "\t" or end == "\r" else text for text in TEXTS]
    prefix = pick(["", "../", "$data_root/", "${data_root}/", "{data_root}/", f"{folder}/"])
    slash, spell = pick("/\\"), pick([str.upper, str.title, " {} ".format, str])
    columns = {
        pick(["wav", "path", "file_name"]): [f"{prefix}clips é/{n}.wav".replace("/", slash) for n in range(6)],
        pick(["wrd", "text", "sentence", "transcription"]): texts,
        pick(["duration", "notes"]): [pick(["1.5", "1,5", "1.50"])] * 6,
        pick(["id", "extra"]): [f"00{n}" for n in range(6)],
    }
    names = random.Random(seed).sample(list(columns), 4)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer.writerows(pick([[], [["My audio, 2nd try"], []], [["Recordings", "", "", ""]]]))
    writer.writerow(map(spell, names))
    for row in zip(*(columns[name] for name in names), strict=True):
        writer.writerows([row, *pick([[], [[]], [["", "", "", ""]]])])
    encoding = pick(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])

    with assuming_encoding(encoding if encoding in ("utf-16-le", "utf-16-be", "cp1252") else None):
        kept, rejected = read(folder, text.getvalue().encode(encoding))
    assert not rejected
    assert [(clip.path, clip.duration, clip.labels["wrd"]) for clip in kept] == [
        (str(folder / f"clips é/{n}.wav"), 1.5, texts[n]) for n in range(6)
    ]
    assert [clip.id for clip in kept] == columns.get("id", [f"clips é/{n}.wav" for n in range(6)])


def test_common_voice_keeps_every_row_and_every_quote(folder):
    sentences = ['"Unclosed', 'closed"', '"Whole"', 'in "the middle']
    table = "client_id\tpath\tsentence\tup_votes\n" + "".join(
        f"x\tclips é/{n}.wav\t{s}\t2\n" for n, s in enumerate(sentences)
    )
    assert [clip.labels["wrd"] for clip in read(folder, table, name="t.tsv")[0]] == sentences


def test_a_key_overrides_the_guess(folder):
    table = "path,Sound File,text,said\nwrong.wav,clips é/0.wav,no,yes\n"
    (clip,), _ = read(folder, table, "--audio_column=sound file", "--text_column=SAID")
    assert (clip.id, clip.labels) == ("clips é/0.wav", {"wrd": "yes"})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("ID,wav\na,0.wav\nb,1.wav\na,2.wav\n", "line 4: duplicate ID 'a', first used at line 2"),
        ('wav,wrd\n0.wav,fine\n1.wav,"open\n2.wav,lost\n', "line 3: a quote is not closed"),
        ('wav,wrd\n0.wav,"open\n1.wav,lost"\n2.wav,fine\n', "line 2: a quote is not closed"),
        ("title\nID,wav,wrd\na,0.wav\n", "line 3: the row has 2 cells and the header 3"),
        ("wav,wrd\n0.wav,one, two\n", "line 2: the row has 3 cells"),
        ("name,wrd\n0.wav,x\n", "no column called wav.*--audio_column"),
        ("wav,WAV\n0.wav,1.wav\n", "two columns"),
        ("\n\n", "is empty"),
        ("wav\n" + "x" * 1_000_001, "line 2: longer than the limit"),
        ("wav,wrd\n0.wav,ééé\n1.wav,".encode() + b"\xe9\n", "line 3 is not utf-8 text"),
    ],
    ids=range(10),
)
def test_a_fault_in_the_structure_names_the_file_and_line(folder, table, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(folder, table)


def test_a_fault_in_a_row_rejects_only_that_row(folder):
    cells = ["1.5,800,16800", "nan,,", "-1,,", "soon,,", ",0,24001", ",900,800", ",0.5,1.5"]
    table = "ID,wav,duration,start,stop\nx,gone.wav,1,,\n" + "".join(
        f"{n},clips é/0.wav,{c}\n" for n, c in enumerate(cells)
    )
    (clip,), rejected = read(folder, table)
    assert (clip.start, clip.stop, clip.duration) == (800, 16800, 1.0)
    reasons = ["missing", *["bad duration"] * 3, "past the end", "bad segment", "bad segment"]
    assert [clip.reason for clip in rejected] == reasons
    assert [clip.source.split("/")[-1] for clip in rejected] == [f"t.csv, line {n}" for n in (2, 4, 5, 6, 7, 8, 9)]


def test_full_width_characters_and_a_quoted_tab(folder):
    (clip,), _ = read(folder, 'ｗａｖ\tduration （s）\toffset\ttext\nclips é/0.wav\t０．５\t0\t"a\tb"\n')
    assert (clip.duration, clip.labels["wrd"]) == (0.5, "a\tb")
