"""What a server's source shows without being run: its variables, URLs and state in memory.

It runs on Python 3.9 or later. A file that this Python cannot parse is named in `unread`.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_NOT_SOURCE = frozenset(("__pycache__", "build", "dist", "node_modules", "test", "tests", "toolcell-sdk", "venv"))
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CHANGING = frozenset(
    "add append appendleft clear discard extend insert pop popitem popleft put put_nowait remove setdefault update".split()  # noqa: E501, SIM905
)
# Functions that run as a server starts, and so set state up rather than keep it.
_STARTING = re.compile(r"__init__|__post_init__|__aenter__|__enter__|_?main|serve|\w*lifespan")
_URL = re.compile(r"https?://[\w.-]+\w(:\d+)?(?=/|$)")
_FILE_CALLS = frozenset("open read_text read_bytes write_text write_bytes listdir iterdir glob mkdir".split())  # noqa: SIM905
_UNAVAILABLE = {
    "subprocess": "start processes",
    "create_subprocess_exec": "start processes",
    "create_subprocess_shell": "start processes",
    "Thread": "start threads",
    "aiohttp": "use aiohttp",
    "elicit": "ask the user (elicitation)",
    "create_message": "ask the model (sampling)",
}


@dataclass
class Survey:
    """Attributes:
    variables: Each name, and whether the source has no default for it.
    unavailable: What the source does and a component cannot.
    """

    variables: dict[str, bool] = field(default_factory=dict)
    urls: set[str] = field(default_factory=set)
    state: set[str] = field(default_factory=set)
    unavailable: set[str] = field(default_factory=set)
    uses_files: bool = False
    unread: list[Path] = field(default_factory=list)


def files(root: Path) -> Iterator[Path]:
    """The files below a folder, without hidden ones, tests and environments; or the file itself."""
    if root.is_file():
        yield root
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and name not in _NOT_SOURCE and not Path(folder, name, "pyvenv.cfg").exists()
        )
        yield from (Path(folder, name) for name in sorted(names) if name[0] != "." and Path(folder, name).is_file())


def sources(root: Path) -> Iterator[Path]:
    return (file for file in files(root) if file.suffix == ".py")


def parse(file: Path) -> ast.Module | None:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return None


def imports(tree: ast.AST) -> set[str]:
    """The absolute imports, by their dotted names."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


def read(roots: Iterable[Path]) -> Survey:
    found, trees = Survey(), []
    for file in (file for root in roots for file in sources(root)):
        if tree := parse(file):
            trees.append(tree)
        else:
            found.unread.append(file)
    for tree in trees:
        _note_needs(tree, found)
    found.state = _state(trees)
    return found


def _last_name(node: ast.AST) -> str:
    """`c` of `a.b.c`."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _text(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _note_needs(tree: ast.Module, found: Survey) -> None:
    for node in ast.walk(tree):
        for name, required in _variables(node):
            found.variables[name] = found.variables.get(name, False) or required
        if url := _URL.match(_text(node) or ""):
            found.urls.add(f"{url[0]}/")
        if _last_name(node) in _UNAVAILABLE:
            found.unavailable.add(_UNAVAILABLE[_last_name(node)])
        if isinstance(node, ast.Call) and (_last_name(node.func) in _FILE_CALLS or _connects_to_sqlite(node)):
            found.uses_files = True


def _connects_to_sqlite(call: ast.Call) -> bool:
    return ast.unparse(call.func) in ("sqlite3.connect", "aiosqlite.connect")


def _variables(node: ast.AST) -> Iterator[tuple[str, bool]]:
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and _last_name(node.value) == "environ":
        if name := _text(node.slice):
            yield name, True
    elif isinstance(node, ast.Call):
        called = ast.unparse(node.func)
        if called.endswith(("getenv", "environ.get")) and node.args and (name := _text(node.args[0])):
            yield name, len(node.args) + len(node.keywords) == 1
        elif called.endswith(("Path.home", ".expanduser")):
            yield "HOME", True
    elif isinstance(node, ast.ClassDef) and "BaseSettings" in map(_last_name, node.bases):
        prefix = re.search(r"env_prefix'?\s*[=:]\s*'(\w*)'", ast.unparse(node))
        for member in node.body:
            if isinstance(member, ast.AnnAssign) and _last_name(member.target) != "model_config":
                yield f"{prefix[1] if prefix else ''}{_last_name(member.target)}".upper(), member.value is None


def _scope(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a module, class or function, without the insides of those defined in it."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*_FUNCTIONS, ast.ClassDef)):
            yield from _scope(child)


def _assigned(node: ast.AST) -> set[str]:
    names = {each.id for each in _scope(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return names | {each.arg for each in _scope(node) if isinstance(each, ast.arg)}


def _changed(function: ast.AST) -> Iterator[list[str]]:
    """What a function changes in place, each as a chain of names such as `self`, `notes`."""
    for node in _scope(function):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _CHANGING:
            yield _chain(node.func.value)
        elif isinstance(node, (ast.Subscript, ast.Attribute)) and not isinstance(node.ctx, ast.Load):
            yield _chain(node)
        elif isinstance(node, ast.Call) and _last_name(node.func) == "next" and node.args:
            yield _chain(node.args[0])


def _chain(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*_chain(node.value), node.attr]
    if isinstance(node, ast.Subscript):
        return _chain(node.value)
    return [_last_name(node)]


def _state(trees: list[ast.Module]) -> set[str]:
    """What outlives a call, and is changed by a function that is not part of starting."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    functions = [node for node in nodes if isinstance(node, _FUNCTIONS)]
    # Servers are often made in a function, whose variables then last as a module's do.
    lasting: list[ast.AST] = [*trees]
    lasting += [each for each in functions if _STARTING.fullmatch(each.name) or _defines_handlers(each)]
    shared = {name for scope in lasting for name in _assigned(scope)}
    made = {_last_name(node.func) for scope in lasting for node in _scope(scope) if isinstance(node, ast.Call)}
    owners = {member: node.name for node in nodes if isinstance(node, ast.ClassDef) for member in node.body}
    modules = {name.partition(".")[0] for tree in trees for name in imports(tree)}

    state = set()
    for function in functions:
        if function in lasting:
            continue
        local = _assigned(function)
        for node in _scope(function):
            if isinstance(node, ast.Global) or (isinstance(node, ast.Nonlocal) and function.decorator_list):
                state.update(local.intersection(node.names))
        from_lifespan = _from_lifespan(function)
        for first, *rest in _changed(function):
            if first in ("self", "cls"):
                if rest and function in owners and (first == "cls" or owners[function] in made):
                    state.add(f"{owners[function]}.{rest[0]}")
            elif first in from_lifespan or "lifespan_context" in rest:
                state.add("lifespan_context")
            elif first in shared and first not in local:
                state.add(first)
            elif first in modules and first not in local and rest and rest[0] in shared:
                state.add(rest[0])
    if any(_text(node) == ":memory:" for node in nodes):
        state.add("an SQLite database in memory")
    return state


def _defines_handlers(function: ast.AST) -> bool:
    return any(isinstance(node, _FUNCTIONS) and node.decorator_list for node in _scope(function))


def _from_lifespan(function: ast.AST) -> set[str]:
    """The local names for what a lifespan yielded."""
    assignments = (node for node in _scope(function) if isinstance(node, (ast.Assign, ast.AnnAssign)))
    return {
        name
        for node in assignments
        if node.value and "lifespan_context" in _chain(node.value)
        for name in _assigned(node)
    }
