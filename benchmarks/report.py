"""The comparison's tables, in Markdown."""

from dataclasses import dataclass

from adopted import DIRECT
from contest import BASELINE, OURS, Scores, Spread, in_era
from fairness import SPINNERS
from folders import HELD_FILES, NO_QUOTA
from rivals import ACT, NATIVE, PYTHON, RIPGREP, TYPESCRIPT
from serving import COMPONENTS, IN_FLIGHT, QUERIES
from source_tree import FILES
from tables import digits, table
from work import SORTED

Results = dict[str, Scores]


@dataclass(frozen=True)
class Row:
    title: str
    measure: str
    figure: str
    unit: str = ""

    def scores(self, results: Results) -> dict[str, Spread]:
        return results.get(self.measure, {}).get(self.figure, {})

    def digits(self, value: float) -> str:
        return digits(value / 1000 if self.unit == "ms" else value)

    def amount(self, value: float) -> str:
        return f"{self.digits(value)} {self.unit}".strip()

    def cell(self, spread: Spread | None) -> str:
        if spread is None:
            return ""
        return f"{self.amount(spread.median)} ({self.digits(spread.least)} to {self.digits(spread.most)})"


STDIO = Row(f"stdio calls/s, {IN_FLIGHT} in flight", "stdio", "rate")
ROUND_TRIP = Row("stdio round trip", "round-trip", "us", "µs")
HTTP = Row(f"stateless HTTP calls/s, {IN_FLIGHT} connections", "http", "rate")
PYTHON_GUEST = Row("a tool in Python, stdio calls/s", "python-guest", "rate")
DURABLE = Row(f"durable actions/s, {IN_FLIGHT} in flight", "durable", "rate")
START = Row(f"start to first result (Toolcell with {COMPONENTS} components)", "start", "us", "ms")
STDIO_MEMORY = Row("resident under stdio load", "stdio", "resident", "MiB")
HTTP_MEMORY = Row("resident under HTTP load", "http", "resident", "MiB")
IDLE = Row("a quick call's p99, idle", "spin", "idle", "ms")
BUSY = Row(f"a quick call's p99 while {SPINNERS} guests spin", "spin", "busy", "ms")
SIDE_BY_SIDE = [STDIO, ROUND_TRIP, HTTP, PYTHON_GUEST, START, STDIO_MEMORY, HTTP_MEMORY, IDLE, BUSY]
LARGE = Row("echoing a 1 MB argument", "large", "us", "ms")
FETCH = Row("an outbound HTTP call", "fetch", "us", "µs")
COMPUTE = Row(f"sorting {SORTED:,} numbers, with fuel", "compute", "us", "ms")
# A row, and whose figures Toolcell's is divided by.
JOBS = [
    (Row(f"searching {FILES:,} source files", "search", "us", "ms"), [TYPESCRIPT, RIPGREP]),
    (Row(f"a write under a quota, among {HELD_FILES:,} files", "quota", "us", "ms"), [NO_QUOTA]),
    (Row("such writes/s, one at a time", "quota", "rate"), [NO_QUOTA]),
    (LARGE, [TYPESCRIPT]),
    (FETCH, [TYPESCRIPT]),
    (DURABLE, [TYPESCRIPT, QUERIES]),
    (COMPUTE, [NATIVE]),
    (Row("a call of a Node server as a component", "wrapped", TYPESCRIPT, "ms"), [NATIVE]),
    (Row("a call of a Python server as a component", "wrapped", PYTHON, "ms"), [NATIVE]),
    (Row("six adopted servers: start to the tool list", "adopted", "us", "ms"), [DIRECT]),
    (Row("six adopted servers: idle PSS, before any call", "adopted", "unused", "MiB"), [DIRECT]),
    (Row("six adopted servers: idle PSS, after a call of each", "adopted", "used", "MiB"), [DIRECT]),
    (Row("six adopted servers: idle wake-ups/s, before any call", "adopted", "wake-ups"), []),
]
BETWEEN_BUILDS = [
    STDIO,
    ROUND_TRIP,
    HTTP,
    PYTHON_GUEST,
    DURABLE,
    START,
    STDIO_MEMORY,
    HTTP_MEMORY,
    LARGE,
    FETCH,
    COMPUTE,
]
# A row, and whose figure Toolcell's is divided by.
RATIOS = [
    (STDIO, TYPESCRIPT),
    (ROUND_TRIP, TYPESCRIPT),
    (HTTP, ACT),
    (HTTP, TYPESCRIPT),
    (PYTHON_GUEST, PYTHON),
    (START, TYPESCRIPT),
    (STDIO_MEMORY, TYPESCRIPT),
    (HTTP_MEMORY, TYPESCRIPT),
]


def side_by_side(results: Results, names: list[str]) -> str:
    rows = [(row, scores) for row in SIDE_BY_SIDE if (scores := row.scores(results))]
    return table(["", *names], ([row.title, *(row.cell(scores.get(name)) for name in names)] for row, scores in rows))


def eras(results: Results, names: list[str]) -> str:
    rows = [(row, scores) for row in (STDIO, ROUND_TRIP, HTTP, START) if (scores := row.scores(results))]
    return table(["era", *names], ([row.title, *(scores[name].era for name in names)] for row, scores in rows))


def jobs(results: Results) -> str:
    lines = []
    for row, others in JOBS:
        scores = row.scores(results)
        measured = [other for other in others if other in scores]
        for other in measured:
            ratio = scores[OURS].median / scores[other].median
            lines.append([row.title, row.cell(scores[OURS]), other, row.cell(scores[other]), f"{ratio:.2f}"])
        if scores and not measured:
            lines.append([row.title, row.cell(scores[OURS]), "", "", ""])
    return table(["job", OURS, "against", "its figure", "ratio"], lines)


def ratios(results: Results) -> str:
    lines = []
    for row, other in RATIOS:
        if other in (scores := row.scores(results)):
            lines.append([row.title, other, f"{scores[OURS].median / scores[other].median:.2f}"])
    return table(["Toolcell's figure", "against", "ratio"], lines)


def builds(results: Results) -> str:
    """Both in the era that is best for the baseline, so that two copies of one build come out level."""
    lines = []
    for row in BETWEEN_BUILDS:
        if theirs := row.scores(results).get(BASELINE):
            ours = row.scores(results)[in_era(OURS, theirs.era)]
            lines.append([row.title, ours.era, row.cell(ours), row.cell(theirs), f"{ours.median / theirs.median:.2f}"])
    return table(["two builds", "era", OURS, BASELINE, "ratio"], lines)


def report(results: Results, peers: list[str], setting: str) -> str:
    names = [OURS, *peers]
    parts = [
        side_by_side(results, names),
        ratios(results),
        jobs(results),
        builds(results),
        eras(results, names),
        setting,
    ]
    return "\n".join(filter(None, parts))
