"""The tree framing study: every layout of the exporter, over tables and depths."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import altair as alt
import pandas as pd

from workbench.charts import interval_chart
from workbench.codegen.masks import MAX_LEAVES, most_leaves
from workbench.studies.exported_forests import (
    Effort,
    ForestStudy,
    Subject,
    as_frame,
    depth_chart,
    geometric_mean,
    has_intervals,
    quiet,
    quiet_or_all,
    records,
    time_variants,
)
from workbench.studies.wording import counted, headline
from workbench.timing.noise import gravest

PUBLISHED_SPEEDUP = 3
PUBLISHED_LAYOUTS = 7  # the first of `layouts`
PLAIN, PACKED = "native", "native, runs of tau"
BRANCHES, KERNEL = "if-else", "if-else, hot kernel"
AUTO = "auto"
NATIVE = {"layout": "native", "thresholds": "float", "leaves_in_parent": True}
IFELSE = {"layout": "ifelse", "thresholds": "float", "likely_first": True}


@dataclass(frozen=True)
class Size:
    tables: Sequence[str]
    depths: Sequence[int]
    n_trees: int
    taus: Sequence[int]
    betas: Sequence[int]
    effort: Effort
    tau: int = 4
    beta: int = 32_000


SIZES = {
    "tiny": Size(["iris"], [3], 4, [2], [100], Effort(100, 50, 2, 0.001)),
    "quick": Size(["spam", "letter"], [3, 8], 10, [1, 4, 16], [2_000, 8_000], Effort(1_000, 1_000, 5, 0.005)),
    "standard": Size(
        ["spam", "shuttle", "letter"],
        [3, 5, 10, 15],
        20,
        [1, 2, 4, 8, 16],
        [4_000, 16_000, 64_000],
        Effort(1_200, 2_000, 9, 0.008),
    ),
    "paper": Size(
        ["spam", "shuttle", "letter", "magic"],
        [1, 5, 10, 15, 20],
        25,
        [1, 2, 4, 8, 16, 32],
        [4_000, 16_000, 32_000, 64_000, 128_000, 512_000],
        Effort(None, 5_000, 21, 0.05),
    ),
}


def layouts(subject: Subject, size: Size) -> dict[str, dict[str, Any]]:
    """The published layouts, each adding one technique, then those that the study left open, then ours."""
    mixed = {**NATIVE, **IFELSE, "layout": "mixed", "top": 3}
    masks = {"masks": {"layout": "masks"}} if most_leaves(subject.forest) <= MAX_LEAVES else {}
    return {
        PLAIN: NATIVE | {"leaves_in_parent": False},
        "native, leaves in parent": NATIVE,
        PACKED: NATIVE | {"tau": size.tau},
        BRANCHES: IFELSE | {"likely_first": False},
        "if-else, likelier first": IFELSE,
        "if-else, with hints": IFELSE | {"hints": True},
        KERNEL: IFELSE | {"hints": True, "beta": size.beta},
        "native, shared subtrees": NATIVE | {"tau": size.tau, "share": True},
        "mixed": mixed | {"tau": size.tau},
        "mixed, lanes": mixed | {"lanes": min(10, size.n_trees)},
        "native, lanes": NATIVE | {"lanes": min(10, size.n_trees)},
        **masks,
        AUTO: {},
    }


class Study(ForestStudy):
    scales = SIZES
    size: Size

    @cached_property
    def subjects(self) -> list[Subject]:
        pairs = product(self.tables, self.size.depths)
        return [self.grow(table, self.size.n_trees, depth).with_long_sequence() for table, depth in pairs]

    @property
    def largest(self) -> Subject:
        return max(self.subjects, key=lambda subject: subject.n_splits)

    @cached_property
    def timings(self) -> pd.DataFrame:
        rows = []
        for subject in self.subjects:
            timed = time_variants(subject, layouts(subject, self.size), self.size.effort, self.outside)
            rows += records(timed, PLAIN, **subject.label)
        return as_frame(rows)

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The largest forest at each tau and beta, against the same layout without that technique."""
        rows = []
        sweeps = {"tau": (NATIVE, self.size.taus), "beta": (IFELSE | {"hints": True}, self.size.betas)}
        for technique, (options, values) in sweeps.items():
            variants = {"off": options} | {f"{value:,}": options | {technique: value} for value in values}
            rows += records(
                time_variants(self.largest, variants, self.size.effort), "off", technique=technique
            )
        return as_frame(rows)

    @property
    def forests(self) -> pd.DataFrame:
        rows = []
        for subject in self.subjects:
            mine = self.timings.merge(pd.DataFrame([subject.label]))
            ours = mine[mine["name"].isin(layouts(subject, self.size))].set_index("name")["nanoseconds"]
            rows.append(
                subject.label
                | {"splits": subject.n_splits, "expected path length": subject.profile.expected_path_length}
                | {"native, ns": ours[PLAIN], "auto, ns": ours[AUTO]}
                | {"fastest layout": ours.idxmin(), "its ns": ours.min()}
                | {"doubt": gravest(mine["doubt"])}
            )
        return pd.DataFrame(rows)

    @property
    def summary(self) -> pd.DataFrame:
        """Each layout over all forests: the geometric mean of its speed-ups, and the least and greatest."""
        timed = quiet_or_all(self.timings)
        spread = {"speedup": geometric_mean, "speedup_low": "min", "speedup_high": "max", "forests": "size"}
        return timed.groupby("name", sort=False)["speedup"].agg(**spread).reset_index()

    @property
    def figures(self) -> dict[str, float]:
        seconds = quiet_or_all(self.timings).pivot(index=["table", "depth"], columns="name", values="seconds")
        seconds = seconds.reindex(columns=[*self._published, AUTO])
        published = seconds[self._published].min(axis=1)
        return {
            "best_published_speedup": geometric_mean(seconds[PLAIN] / published),
            "native_gain": geometric_mean(seconds[PLAIN] / seconds[PACKED]),
            "ifelse_gain": geometric_mean(seconds[BRANCHES] / seconds[KERNEL]),
            "auto_speedup": geometric_mean(seconds[PLAIN] / seconds[AUTO]),
        }

    @property
    def _published(self) -> list[str]:
        return list(layouts(self.largest, self.size))[:PUBLISHED_LAYOUTS]

    @property
    def _gains(self) -> pd.Series:
        """The summary's figure for each layout and contender that was timed on every forest."""
        summary = self.summary.set_index("name")
        return summary["speedup"][summary["forests"] == summary["forests"].max()]

    @property
    def headline(self) -> str:
        timed, doubts = quiet(self.timings), self.timings.query("name != @PLAIN and seconds > 0")["doubt"]
        if timed.empty:
            return headline([], doubts)
        gains, outside = self._gains, [one.name for one in self.outside]
        best, ours = gains.filter(self._published).idxmax(), gains.drop(outside, errors="ignore")
        n_forests = len(timed[timed["name"] == PLAIN])
        forests = f"On {self.forests_in_words}" if self.own else f"Over {counted(n_forests, 'forest')}"
        sentences = [
            f'{forests}, the fastest published layout, "{best}", is {gains[best]:.2f}x as fast as a '
            f"plain loop over a table of nodes. {_against_published(timed[timed['name'] == best])}".strip(),
            f'The fastest layout of all is "{ours.idxmax()}", at {ours.max():.2f}x.'
            * (ours.idxmax() not in (best, AUTO)),
        ]
        if AUTO in gains:
            lead = ", the most of any layout" * (ours.idxmax() == AUTO)
            sentences.append(f'The exporter\'s own choice, "auto", gives {gains[AUTO]:.2f}x{lead}.')
        sentences += [f"{name} gives {gains[name]:.2f}x, in batches." for name in outside if name in gains]
        return headline(sentences, doubts)

    @property
    def beside_published(self) -> list[dict[str, Any]]:
        found, quoted = self.figures, f"about {PUBLISHED_SPEEDUP}x or more"
        found["one_layout"] = self._gains.filter(self._published).max()
        rows = [
            ("Fastest published layout over plain native", "one_layout", quoted),
            ("The same, chosen anew for each forest", "best_published_speedup", quoted),
            ("Optimized native over plain native", "native_gain", "no separate figure quoted"),
            ("Optimized if-else over plain if-else", "ifelse_gain", "no separate figure quoted"),
            ('layout="auto" over plain native', "auto_speedup", "not in the study"),
        ]
        busy = quiet(self.timings).empty
        return [
            {"gain": text, "here": "no finding" if busy else f"{found[key]:.2f}x", "published": cited}
            for text, key, cited in rows
        ]

    def summary_chart(self) -> alt.LayerChart:
        title = "Speed-up over a plain native tree"
        return interval_chart(self.summary, "speedup", "name", title=title, log=True, reference=1)

    def depth_chart(self) -> alt.FacetChart:
        names = [PACKED, BRANCHES, "mixed", "native, lanes", AUTO, *(one.name for one in self.outside)]
        return depth_chart(self.timings[self.timings["name"].isin(names)], "Speed-up over plain native")

    def settings_chart(self, technique: str) -> alt.LayerChart:
        shown = self.settings[self.settings["technique"] == technique]
        labelled = shown.assign(name=[f"{technique} = {name}" for name in shown["name"]])
        return interval_chart(labelled, "speedup", "name", title=f"Speed-up over no {technique}", reference=1)

    def path_chart(self) -> alt.Chart:
        shown = self.timings[self.timings["name"].isin([PLAIN, BRANCHES, AUTO])]
        shown = shown.merge(self.forests, on=["table", "depth"])
        points = shown.assign(per_tree=shown["nanoseconds"] / self.size.n_trees)
        return (
            alt.Chart(points[["name", "expected path length", "per_tree"]])
            .mark_point()
            .encode(
                alt.X("expected path length:Q", title="Expected path length, in splits"),
                alt.Y("per_tree:Q", title="Nanoseconds a tree"),
                alt.Color("name:N", sort=[PLAIN, BRANCHES, AUTO], title=None),
            )
            .properties(width=440)
        )

    def size_chart(self) -> alt.LayerChart:
        """The largest forest's. The table of every timing has the others'."""
        shown = self.timings.merge(pd.DataFrame([self.largest.label]))
        sizes = shown.assign(kilobytes=shown["code_bytes"] / 1000)
        return interval_chart(sizes, "kilobytes", "name", title="Code and tables, kB", log=True)


def _against_published(timed: pd.DataFrame) -> str:
    if not has_intervals(timed):
        return ""
    low, high = (geometric_mean(timed[f"speedup_{end}"].fillna(timed["speedup"])) for end in ("low", "high"))
    verdict = (
        "reaches" if low >= PUBLISHED_SPEEDUP else "falls short of" if high < PUBLISHED_SPEEDUP else "is near"
    )
    return f"That {verdict} the published gain of about {PUBLISHED_SPEEDUP}x."
