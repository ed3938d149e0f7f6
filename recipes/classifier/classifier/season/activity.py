"""The page of a summary: each class's activity by the hour of the day and through the season."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from auricle.reporting import template

from .counts import Counter

PAGE = "summary.html"
_MOST_DRAWN = 40  # classes
_MOST_BARS = 120


def activity_page(
    counter: Counter, classes: Sequence[Mapping[str, object]], notes: list[str], doubts: list[str]
) -> str:
    """`classes` are the rows of a table, in the order of the counter's."""
    by_site = counter.tally(["site"])
    sites = [
        {"site": site, "hours recorded": hours, "detections": int(counts.sum()), "classes": int((counts > 0).sum())}
        for site, hours, counts in zip(by_site.groups["site"], by_site.hours.tolist(), by_site.counts, strict=True)
    ]
    drawn = counter.classes[:_MOST_DRAWN]
    sections: dict[str, list[dict[str, object]]] = {}
    if not counter.undated:
        days = (counter.quarters["day"].max() - counter.quarters["day"].min()).days // _MOST_BARS + 1
        dates, numbers = counter.occasions(days)
        by_hour = _charts(counter, "by hour of the day", [str(hour) for hour in range(24)], counter.quarters["hour"])
        by_date = _charts(counter, "by date" if days == 1 else f"by {days} days", dates, numbers)
        titles = ["Effort", *(f"{place}. {label}" for place, label in enumerate(drawn, 1))]
        sections = {title: list(charts) for title, *charts in zip(titles, by_hour, by_date, strict=True)}
    if sections and len(drawn) < len(counter.classes):
        notes = [*notes, f"The first {len(drawn)} classes are drawn. The tables have all."]
    return template("activity.html").render(
        title="Activity", notes=notes, doubts=doubts, classes=classes, sites=sites, sections=sections
    )


def _charts(counter: Counter, by: str, names: list[str], bar_of_quarter: object) -> list[dict[str, object]]:
    """One of the effort, and one of each class that is drawn. A bar is None where nothing was recorded."""
    tally = counter.tally_by(pd.DataFrame({"bar": bar_of_quarter}))

    def chart(unit: str, values: np.ndarray) -> dict[str, object]:
        recorded = dict(zip(tally.groups["bar"], values.tolist(), strict=True))
        bars = [(name, recorded.get(place)) for place, name in enumerate(names)]
        return {"title": f"{unit}, {by}", "bars": bars, "top": float(values.max()) or 1.0}

    rates = (tally.counts[:, :_MOST_DRAWN] / tally.hours[:, None]).T
    return [chart("Hours recorded", tally.hours), *(chart("Detections per hour recorded", each) for each in rates)]
