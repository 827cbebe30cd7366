"""The method: warm up, choose each peer's faster era, then measure everyone in turns."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from generator import Figures

OURS = "Toolcell"
# Another build of Toolcell, which is a rival like any peer.
BASELINE = "baseline"


@dataclass(frozen=True)
class Entrant:
    """One server in one protocol era."""

    name: str
    era: str
    # Measures for about so many seconds.
    trial: Callable[[float], Figures]
    warm_up: float = 0.5


@dataclass(frozen=True)
class Spread:
    era: str
    median: float
    least: float
    most: float


# For each figure, what each server scored.
Scores = dict[str, dict[str, Spread]]


def in_era(name: str, era: str) -> str:
    """The name under which a server's score in one era is kept too."""
    return f"{name} in {era}"


def badness(figure: str, value: float) -> float:
    return -value if figure == "rate" else value


def take_turns(entrants: list[Entrant], rounds: int, seconds: float) -> dict[Entrant, list[Figures]]:
    samples: dict[Entrant, list[Figures]] = {entrant: [] for entrant in entrants}
    for number in range(rounds):
        for entrant in reversed(entrants) if number % 2 else entrants:
            samples[entrant].append(entrant.trial(seconds))
    return samples


def at_their_best(peers: list[Entrant], figure: str, rounds: int, seconds: float) -> list[Entrant]:
    heats = take_turns(peers, rounds, seconds)
    worst_first = sorted(peers, key=lambda peer: -min(badness(figure, heat[figure]) for heat in heats[peer]))
    return list({peer.name: peer for peer in worst_first}.values())


def contest(entrants: list[Entrant], figure: str, seconds: float, quick: bool) -> Scores:
    """A peer runs in the era that is best for `figure`. Toolcell runs in all, and each figure is its worst."""
    for entrant in entrants:
        entrant.trial(0.1 if quick else entrant.warm_up)
    ours = [entrant for entrant in entrants if entrant.name.startswith(OURS)]
    peers = [entrant for entrant in entrants if entrant not in ours]
    heats, rounds, seconds = (1, 1, 0.2) if quick else (2, 5, seconds)
    finalists = ours + at_their_best(peers, figure, heats, seconds / 4)
    scores: Scores = {}
    for entrant, samples in take_turns(finalists, rounds, seconds).items():
        for name in samples[0]:
            values = [sample[name] for sample in samples]
            spread = Spread(entrant.era, statistics.median(values), min(values), max(values))
            known = scores.setdefault(name, {}).setdefault(entrant.name, spread)
            scores[name][in_era(entrant.name, entrant.era)] = spread
            if badness(name, spread.median) > badness(name, known.median):
                scores[name][entrant.name] = spread
    return scores
