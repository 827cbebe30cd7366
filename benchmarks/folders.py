"""The built-in files component in large folders."""

import json
import os
import statistics
import time
from functools import partial
from pathlib import Path

from contest import OURS, Entrant, Scores, contest
from generator import NONCE, Call, Figures
from processes import Fault
from rivals import RIPGREP, ripgrep
from source_tree import FILES, QUERY, Hit, plant
from stage import Stage

HELD_FILES, FILES_IN_A_FOLDER = 100_000, 100
NO_QUOTA = f"{OURS}, no quota"


def granting(folder: Path) -> str:
    return f'[[files]]\nhost = {json.dumps(str(folder))}\nguest = "/data"\n'


def run_ripgrep(tree: Path, hits: list[Hit], seconds: float) -> Figures:
    """Times whole processes."""
    expected = sorted(f"{tree / hit.path}:{hit.line}:{hit.text}" for hit in hits)
    times: list[float] = []
    while sum(times) < seconds:
        started = time.perf_counter()
        output = ripgrep(QUERY, tree).output()
        times.append(time.perf_counter() - started)
        if sorted(output.splitlines()) != expected:
            raise Fault(f"ripgrep's answer was wrong: {output}")
    return {"us": statistics.median(times) * 1e6}


def search(stage: Stage) -> Scores:
    tree = stage.folder / "tree"
    hits = plant(tree)
    # Or the kernel would write the tree out during the measurement.
    os.sync()
    found = [part for hit in hits for part in (f'/{hit.path}"', f'"line":{hit.line},', f'"{hit.text}"')]
    call = Call("files_search", {"query": QUERY}, [f'"files_searched":{FILES}', *found])
    servers = stage.alone().job(call, str(tree), grants=granting(tree))
    return contest([*servers, Entrant(RIPGREP, "", partial(run_ripgrep, tree, hits))], "us", 1.5, stage.quick)


def quota(stage: Stage) -> Scores:
    data = stage.folder / "data"
    for number in range(HELD_FILES // FILES_IN_A_FOLDER):
        (folder := data / str(number)).mkdir(parents=True)
        for file in range(FILES_IN_A_FOLDER):
            (folder / str(file)).touch()
    os.sync()

    call = Call("files_write", {"path": "note.txt", "text": f"call {NONCE}."}, [" bytes to /data/note.txt."])
    entrants = []
    for name, limits in {OURS: f'quota = "1 GiB"\nmax_entries = {2 * HELD_FILES}\n', NO_QUOTA: ""}.items():
        grants = f"{granting(data)}write = true\n{limits}[tools.write]\napproval = false\n"
        entrants += stage.alone(name).toolcell(call, grants=grants)
        # A call that only waits for approval, or writes nothing, leaves no file.
        (data / "note.txt").unlink()
    return contest(entrants, "us", 1.5, stage.quick)
