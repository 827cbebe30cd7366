"""A tree of source-like files, which is the same in every run."""

import math
import random
from dataclasses import dataclass
from pathlib import Path

FILES, FOLDERS, HITS = 10_000, 1_000, 20
QUERY = "Semaphore"
# Sizes are log-normal: half of the files are under 5 KB, and one in a hundred is over 75 KB.
MEAN_BYTES, SIGMA = 10_000, 1.2
WORDS = "account buffer cache client config entry error event handle index limit message parse request Session Store"
SHAPES = [
    "use crate::{}::{};",
    "/// Returns the {} of this {}, unless its {} is missing.",
    "pub fn {}_{}(&self, {}: &str) -> Result<{}> {{",
    "    let {} = self.{}.{}({})?;",
    "    if {}.is_empty() && {}.len() > {} {{",
    "        return Err({}::{}({}));",
    "    }}",
    "}}",
    "",
]
ENDINGS = ["rs", "ts", "py", "go", "c", "md"]
# No file matches, so a search that applies the rules reads the same files as one that does not.
GITIGNORE = "/target\n/dist\nnode_modules/\n__pycache__/\n*.o\n*.py[cod]\n*.log\n!keep.log\n.env*\ndocs/**/*.html\n"


@dataclass(frozen=True)
class Hit:
    # Within the tree.
    path: Path
    line: int
    text: str


def plant(tree: Path) -> list[Hit]:
    """Writes the tree, and returns the lines that hold `QUERY`."""
    dice, words = random.Random(0), WORDS.split()
    stock = [dice.choice(SHAPES).format(*dice.choices(words, k=4)) for _ in range(5_000)]
    mean_lines = MEAN_BYTES * len(stock) / len("\n".join(stock))
    folders = [Path()]
    for number in range(FOLDERS):
        folders.append(dice.choice(folders) / f"{dice.choice(words)}{number}")
    for folder in folders:
        (tree / folder).mkdir()
    (tree / ".gitignore").write_text(GITIGNORE)

    hits, with_hit = [], set(dice.sample(range(FILES), HITS))
    for number in range(FILES):
        path = dice.choice(folders) / f"{dice.choice(words)}{number}.{dice.choice(ENDINGS)}"
        lines = dice.choices(stock, k=math.ceil(mean_lines * dice.lognormvariate(-(SIGMA**2) / 2, SIGMA)))
        if number in with_hit:
            hit = Hit(path, dice.randint(1, len(lines)), f"let permits = {QUERY}::new({number});")
            lines[hit.line - 1] = hit.text
            hits.append(hit)
        (tree / path).write_text("\n".join(lines) + "\n")
    return hits
