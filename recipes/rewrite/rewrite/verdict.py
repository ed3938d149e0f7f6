"""The report's verdict on a rewritten model. A falling loss earns nothing here: only agreement with the original."""

from collections.abc import Mapping
from typing import Any

from auricle.reporting import Verdict

from .search.decisions import Findings

_POOR_AGREEMENT = 0.9  # where no budget says what is poor
_SEARCH = "--blocks=auto finds the blocks that can be replaced, and how far."


def judge_block(
    usual: Verdict, valid: Mapping[str, float], tested: Mapping[str, float], budget: float | None
) -> Verdict:
    agreement = valid.get("top1_agreement", tested.get("top1_agreement") if budget is None else None)
    if agreement is None:
        if budget is None:
            return usual
        unknown = f"Whether the model meets min_agreement={budget:g} is measured at the last step and at checkpoint_at."
        return Verdict("unmeasured" if usual.word == "learning" else usual.word, f"{usual.reason} {unknown}")
    found = f"It agrees with the original on {agreement:.1%} of held-out examples."
    if budget is not None and agreement < budget:
        cure = f"Train for longer, try replacement=low_rank, or search: {_SEARCH}"
        return Verdict("harming", f"The model misses the budget of {budget:.1%}, so it is not exported. {found} {cure}")
    if budget is not None:
        return _confirmed(f"The model meets the budget of {budget:.1%}. {found}", tested, budget)
    if agreement < _POOR_AGREEMENT:
        return Verdict("harming", f"This is no longer the same model. {found}{_accuracy(tested)} {_SEARCH}")
    return Verdict(usual.word, f"{usual.reason} {found}{_accuracy(tested)}")


def judge_search(
    findings: Findings, tested: Mapping[str, float], budget: float, minimise: str, target_factor: float | None
) -> Verdict:
    best = findings.best
    if best is None and not findings.is_over:
        return Verdict("unmeasured", f"The search goes on. No cheaper model has met the budget of {budget:.1%} yet.")
    if best is None:
        closest = max(findings.points, key=lambda point: point.agreement)
        if closest.refusal and closest.agreement >= budget:
            return Verdict("not helping", f"No model is exported. The closest meets the budget, but {closest.refusal}.")
        return Verdict(
            "not helping",
            f"No cheaper model meets the budget of {budget:.1%}, so none is exported. The closest agrees on "
            f"{closest.agreement:.1%} of the validation examples, at {closest.cost:.1%} of the {minimise}. Lower "
            "min_agreement, raise max_steps, or add larger cost_shares such as 0.8.",
        )
    found = (
        f"The best model has {best.cost:.1%} of the original's {minimise} ({1 / best.cost:.2f} times less), and agrees "
        f"with it on {best.agreement:.1%} of the validation examples. That meets the budget of {budget:.1%}."
    )
    if not findings.chosen(best.position):
        found += " No layer is replaced in it."
    if not findings.is_over:
        return Verdict("learning", f"The search goes on. {found}")
    if target_factor and best.cost > 1 / target_factor:
        found += f" It falls short of target_factor={target_factor:g}."
    return _confirmed(found, tested, budget)


def with_speed(verdict: Verdict, report: Mapping[str, Any], wants_speed: bool) -> Verdict:
    """A model that was meant to save work, and is no faster, does not keep the good word."""
    before, after = (report[each]["latency_ms"] for each in ("before", "after"))
    timed = (
        f"{verdict.reason} In {report['runtime']} on this machine it takes {after:g} ms, and the original {before:g}."
    )
    if wants_speed and verdict.word == "helping" and after >= before:
        return Verdict("borderline", f"{timed} That is no faster: name the --runtime, to keep only what gains in it.")
    return Verdict(verdict.word, timed)


def _confirmed(found: str, tested: Mapping[str, float], budget: float) -> Verdict:
    """The test split chooses nothing, but it can withhold the good word."""
    agreement = tested.get("top1_agreement")
    if agreement is None:
        return Verdict("helping", found)
    if agreement < budget:
        cure = "The export stays, as the test chooses nothing. For a margin, raise min_agreement or valid_share."
        missed = f"But on the test split it misses the budget, with {agreement:.1%}."
        return Verdict("borderline", f"{found} {missed}{_accuracy(tested)} {cure}")
    return Verdict("helping", f"{found} On the test split it agrees on {agreement:.1%}.{_accuracy(tested)}")


def _accuracy(tested: Mapping[str, float]) -> str:
    if "accuracy_before" not in tested:
        return ""
    return f" Test accuracy goes from {tested['accuracy_before']:.1%} to {tested['accuracy_after']:.1%}."
