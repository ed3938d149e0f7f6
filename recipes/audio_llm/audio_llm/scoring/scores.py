"""A split's scores, for all of it and for each data set and task, beside those of two ways to guess."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from scipy import stats

from ..tasks import KINDS
from .metrics import Record, Spell, closeness, plain_label, score_answers

GAIN = "audio_gain"
_FEWEST_CLIPS = 4  # for an interval


class Scores:
    """A group is one task of one data set. Its records gain what the two baselines would have answered.

    `commonest` is the answer that the model gives most often in the group. `shuffled` is its answer to the same
    question about other audio, and `gain` how much closer to the references the true audio brought it.
    """

    def __init__(self, records: Sequence[Record], spelling: Spell, names_sets: bool) -> None:
        self.records = [dict(each) for each in records]
        self.spelling = spelling
        self.names_sets = names_sets
        self.groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for each in self.records:
            self.groups[each["set"], each["task"]].append(each)
        self.groups = dict(sorted(self.groups.items()))
        for group in self.groups.values():
            _mark_commonest(group)

    def add_control(self, shuffled: Sequence[Record]) -> None:
        by_id = {each["id"]: each for each in shuffled}
        for record in self.records:
            if other := by_id.get(record["id"]):  # a file may have failed to read
                record["shuffled"] = other["answer"]
                if other["heard"].stretch != record["heard"].stretch:  # a shuffle leaves some in place
                    record["gain"] = closeness(record, self.spelling) - closeness(other, self.spelling)

    def of_answers(self) -> dict[str, float]:
        return self._for_each_part(lambda records: score_answers(records, self.spelling))

    def of_baselines(self) -> dict[str, float]:
        return self._for_each_part(self.baselines)

    def baselines(self, records: Sequence[Record]) -> dict[str, float]:
        found = {"commonest_share": fmean(each["is_commonest"] for each in records)}
        for way in ("commonest", "shuffled", "nearest", "written"):  # a `Translation` gives the last two
            guessed = [each | {"answer": each[way]} for each in records if way in each]
            found |= {f"{way}_{name}": value for name, value in score_answers(guessed, self.spelling).items()}
        return found | _gain_with_interval(records)

    def _for_each_part(self, score: Callable[[Sequence[Record]], dict[str, float]]) -> dict[str, float]:
        return {prefix + name: value for prefix, records in self._parts() for name, value in score(records).items()}

    def _parts(self) -> Iterator[tuple[str, list[Record]]]:
        """What is scored apart, each with the start of its metrics' names."""
        yield "", self.records
        sets = {name.lower(): name for name, _ in self.groups} if self.names_sets else {}
        for prefix, name in sets.items():
            yield f"{prefix}/".lstrip("/"), [each for each in self.records if each["set"] == name]
        tasks_in = Counter(name for name, _ in self.groups)
        apart = {task for name, task in self.groups if task not in KINDS or tasks_in[name] > 1}
        for task in sorted(apart):
            is_whole_set = all((name.lower() == task) == (own == task) for name, own in self.groups)
            if task in sets and is_whole_set:
                continue
            prefix = f"task/{task}" if task in sets else task
            yield f"{prefix}/", [each for each in self.records if each["task"] == task]


def _mark_commonest(group: list[Record]) -> None:
    labels = [plain_label(each["answer"]) for each in group]
    ((commonest, _),) = Counter(labels).most_common(1)
    as_written = group[labels.index(commonest)]["answer"]
    for each, label in zip(group, labels, strict=True):
        each.update(commonest=as_written, is_commonest=label == commonest)


def _gain_with_interval(records: Sequence[Record]) -> dict[str, float]:
    """Student's 95% interval. Questions about one clip are not independent, so each clip counts once."""
    by_clip = defaultdict(list)
    for each in records:
        if "gain" in each:
            by_clip[each["heard"].stretch].append(each["gain"])
    gains = [fmean(own) for own in by_clip.values()]
    if len(gains) < _FEWEST_CLIPS:
        return {}
    mean = fmean(gains)
    margin = float(stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains))
    return {GAIN: mean, f"{GAIN}_low": mean - margin, f"{GAIN}_high": mean + margin}
