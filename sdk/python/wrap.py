"""Makes the project in the working directory around a server on the official MCP SDK, and changes none of its source.

Usage: wrap.py PATH|pypi:PACKAGE[@VERSION] [ARGUMENT...]
"""

from __future__ import annotations

import json
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True

import survey  # noqa: E402
from build import (  # noqa: E402
    PACKAGES,
    PROJECT,
    SERVER,
    WRAPPED,
    BuildError,
    exit_code,
    install_requirements,
    make_venv,
    own_sources,
    say,
)

REQUIREMENTS = PROJECT / "requirements.txt"
AS_A_PROCESS = "run it as a confined process, with `toolcell add pypi:PACKAGE`"

_USUAL_NAMES = ("server.py", "main.py", "app.py", "__main__.py")
_INLINE_METADATA = re.compile(r"^# /// script\s*$(.*?)^# ///\s*$", re.MULTILINE | re.DOTALL)
# The packages behind imports, for a server that lists no requirements. Any other name would be a guess.
_KNOWN_PACKAGES = {
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "httpx": "httpx",
    "jinja2": "jinja2",
    "pydantic_settings": "pydantic-settings",
    "requests": "requests",
    "yaml": "pyyaml",
}
# A name, extras, versions and a marker. Anything else could have pip run a build script.
_FROM_AN_INDEX = re.compile(
    r"(?![\w.-]*\.(zip|whl|tar|tgz|tbz|txz|tlz)\b)[A-Za-z0-9][\w.-]*\s*(\[[\w\s,.-]*\])?"
    r"[\s(]*([<>=!~]=?=?\s*[\w.*+!]+[\s,]*)*\)?\s*(;(?!.*\s-)[\w\s.'\"<>=!~(),-]*)?",
    re.IGNORECASE,
)
_SECRET_ARGUMENT = re.compile(r"^-.*(key|token|secret|password|credential)|://[^/]*:[^/]*@", re.IGNORECASE)
_PACKAGING = re.compile(
    r"(README|LICEN[CS]E|CHANGELOG|Dockerfile|Makefile).*|.*\.lock|pyproject.toml|requirements.*\.txt"
)


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def from_index(wanted: str, settings: dict[str, Any]) -> None:
    asked = re.fullmatch(r"([A-Za-z0-9][\w.-]*)(\[[\w,.-]+\])?(?:(?:@|==)([\w.!+-]+))?", wanted)
    if not asked:
        raise BuildError(f"`{wanted}` is not a package's name", "write pypi:NAME or pypi:NAME@VERSION")
    name, extras, version = asked[1], asked[2] or "", asked[3]
    REQUIREMENTS.write_text(f"{name}{extras}{'' if version in (None, 'latest') else f'=={version}'}\n", "utf-8")
    make_venv()
    install_requirements()
    installed = {normalised(each.metadata["Name"]): each for each in metadata.distributions(path=[str(PACKAGES)])}
    if "mcp" not in installed:
        raise BuildError(f"{name} does not depend on the official MCP SDK", AS_A_PROCESS)
    package = installed[normalised(name)]
    REQUIREMENTS.write_text(f"{name}{extras}=={package.version}\n", "utf-8")
    modules = [
        file.parts for file in package.files or () if file.suffix == ".py" and file.parts[0] not in ("..", "bin")
    ]
    settings["packages"] = sorted({parts[0].removesuffix(".py") for parts in modules})
    scripts = {each.name: each.value for each in package.entry_points if each.group == "console_scripts"}
    runnable = [parts[0] for parts in modules if parts[1:] == ("__main__.py",)]
    start = script_for(name, scripts) or next(iter(runnable), None)
    if not start:
        raise BuildError(f"{name} has no one program to start", "unpack its source, and give the server's file")
    settings["start"] = start


def script_for(name: str, scripts: dict[str, str]) -> str | None:
    """The `module:function` of a package's only program, or of the one that has its name."""
    named = [value for script, value in scripts.items() if len(scripts) == 1 or normalised(script) == normalised(name)]
    return named[0].partition("[")[0].replace(" ", "") if named else None


def parse_toml(text: str, origin: Path) -> dict[str, Any]:
    try:
        import tomllib

        return tomllib.loads(text)
    except ImportError:
        raise BuildError(f"this Python cannot read {origin}", "install Python 3.11 or later as `python3`") from None
    except ValueError as error:
        raise BuildError(f"cannot read {origin}: {error}", "correct its TOML") from None


def project_table(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    table: dict[str, Any] = parse_toml(file.read_text("utf-8"), file).get("project", {}) if file.is_file() else {}
    return table


def from_path(source: Path, settings: dict[str, Any]) -> None:
    if not source.exists():
        raise BuildError(f"there is no {source}", "give the server's file or folder")
    root, start = source, None
    if source.is_dir():
        root = source / "src" if (source / "src").is_dir() else source
        project = project_table(source)
        start = script_for(project.get("name", ""), project.get("scripts", {}))
    main = None if start else source if source.is_file() else main_file(root)
    if main:
        root = main.parent
        while (root / "__init__.py").is_file():
            root = root.parent
        start = ".".join(main.relative_to(root).with_suffix("").parts)
    assert start
    settings["start"] = start
    copy_sources(root, start.partition(":")[0], source if source.is_dir() else None)
    home = source if source.is_dir() else root.parent if root.name == "src" else root
    REQUIREMENTS.write_text("".join(f"{line}\n" for line in requirements(home, main)), "utf-8")
    if project := project_table(home):
        keep_version(project)


def main_file(root: Path) -> Path:
    top = [file for file in survey.sources(root) if file.parent == root]
    for candidates in (
        [root / name for name in _USUAL_NAMES],
        root.glob("*/__main__.py"),
        top if len(top) == 1 else (),
    ):
        for file in candidates:
            if file.is_file():
                return file
    raise BuildError(f"cannot tell which file in {root} starts the server", "give that file")


def copy_sources(root: Path, module: str, folder: Path | None) -> None:
    """Copies the modules and packages that the server imports. Other files may hold secrets, so they stay out."""
    wanted, seen, others = [module.partition(".")[0]], set(), []
    while wanted:
        name = wanted.pop()
        if name in seen:
            continue
        seen.add(name)
        for file in (*survey.files(root / f"{name}.py"), *survey.files(root / name)):
            if PROJECT in file.parents:
                continue
            if file.suffix != ".py":
                others.append(file)
                continue
            if not file.resolve().is_relative_to(root.resolve()):
                raise BuildError(f"{file} is a link to a file outside the server", "copy that there, if it is meant")
            copy = SERVER / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            # A file that this Python cannot parse still has its imports at the starts of its lines.
            lines = re.findall(r"^\s*(?:from|import)\s+(\w+)", file.read_text("utf-8", "replace"), re.MULTILINE)
            tree = survey.parse(file)
            wanted += [each.partition(".")[0] for each in survey.imports(tree)] if tree else lines
    if not SERVER.is_dir():
        raise BuildError(f"there is no module {module} in {root}", "give the Python file that starts the server")
    if folder:
        others += [file for file in survey.files(folder) if file.suffix != ".py" and PROJECT not in file.parents]
    names = sorted({file.name for file in others if not _PACKAGING.fullmatch(file.name)})
    if names:
        shown = ", ".join(names[:8]) + (" and more" if len(names) > 8 else "")
        say(f"note: only Python files were copied, not {shown}. Copy into {SERVER.name}/ those that the server reads,")
        say("      unless they hold secrets: all of that folder goes into the component.")


def requirements(home: Path, main: Path | None) -> list[str]:
    """Those that the server lists, in any of the usual places, or else those that its imports plainly name."""
    imported = {
        name for file in survey.sources(SERVER) if (tree := survey.parse(file)) for name in survey.imports(tree)
    }
    top = {name.partition(".")[0] for name in imported}
    if "fastmcp" in top:
        raise BuildError("the server is on the separate `fastmcp` package, not on the official MCP SDK", AS_A_PROCESS)
    listed: list[str] = []
    if main and (inline := _INLINE_METADATA.search(main.read_text("utf-8", "replace"))):
        listed = parse_toml(re.sub(r"^# ?", "", inline[1], flags=re.MULTILINE), main).get("dependencies", [])
    listed = listed or project_table(home).get("dependencies", [])
    if not listed and (home / "requirements.txt").is_file():
        listed = (home / "requirements.txt").read_text("utf-8-sig").splitlines()
    if plain := plain_requirements(listed):
        return plain
    # FastMCP was renamed in the SDK's second major version, which also dropped the low-level server's decorators.
    sources = "\n".join(file.read_text("utf-8", "replace") for file in survey.sources(SERVER))
    if not re.search(r"^\s*(from|import) mcp\b", sources, re.MULTILINE):
        raise BuildError("the server does not import the official MCP SDK", "give the file that starts it")
    is_first = re.search(r"\bFastMCP\b|@\w+\.list_tools\(", sources) and "MCPServer" not in sources
    found = [
        "mcp>=1,<2" if is_first else "mcp>=2,<3",
        *(_KNOWN_PACKAGES[name] for name in sorted(top & _KNOWN_PACKAGES.keys())),
    ]
    say(f"note: the server lists no requirements, so {REQUIREMENTS.name} has {', '.join(found)}. Add any others.")
    return found


def plain_requirements(listed: list[str]) -> list[str]:
    """Without comments and hashes, so that pip reads nothing but what is checked here."""
    lines = (re.sub(r"#.*|--hash[= ]\S+|\\\s*$", "", line).strip() for line in "\n".join(listed).splitlines())
    plain = [line for line in lines if line]
    for line in plain:
        if not _FROM_AN_INDEX.fullmatch(line):
            raise BuildError(f"the requirement `{line}` is not a package from an index", AS_A_PROCESS)
    return plain


def keep_version(project: dict[str, Any]) -> None:
    """Servers ask `importlib.metadata` for their own version, which installing them would have recorded."""
    if "name" in project:
        name, version = project["name"], project.get("version", "0")
        record = SERVER / f"{normalised(name).replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n", "utf-8")


def report(found: survey.Survey) -> None:
    grants = []
    if found.variables:
        grants.append(f"the variables that it reads, under [env]: {', '.join(sorted(found.variables))}")
    if found.urls:
        grants.append(f"the URLs that it requests, under [[network]]; its source names {', '.join(sorted(found.urls))}")
    if found.uses_files:
        grants.append("the folders that it reads or writes, under [[files]], at the paths where it looks for them")
    if grants:
        say("The server can reach nothing yet. In policy.toml, grant:")
        for grant in grants:
            say(f"  - {grant}")
    if found.state:
        say(f"warning: this server keeps state in memory between calls: {', '.join(sorted(found.state))}.")
        say("  A component starts afresh for every call, so that state is lost each time.")
        say(f"  To keep it, {AS_A_PROCESS}.")
        say(f'  If a name is only a cache, list it under "caches" in {WRAPPED.name}.')
    if found.unavailable:
        say(f"warning: the source seems to {', and to '.join(sorted(found.unavailable))}. A component cannot,")
        say(f"  so the tools that do will fail. To have them, {AS_A_PROCESS}.")
    for file in found.unread:
        say(
            f"warning: this Python cannot parse {file.relative_to(PROJECT)}, so it was not checked for state in memory."
        )


def wrap(source: str, arguments: list[str]) -> None:
    settings: dict[str, Any] = {"start": "", "arguments": arguments}
    if any(_SECRET_ARGUMENT.search(argument) for argument in arguments):
        problem = "an argument looks like a secret, and arguments are built into the component"
        raise BuildError(problem, f"give it by a variable; if it is none, add it to `arguments` in {WRAPPED.name}")
    # That the file is there tells the installer to run nothing of the packages.
    WRAPPED.write_text("{}", "utf-8")
    if source.startswith("pypi:"):
        from_index(source.removeprefix("pypi:"), settings)
    else:
        from_path(Path(source), settings)
    WRAPPED.write_text(json.dumps(settings, indent=2) + "\n", "utf-8")
    report(survey.read(own_sources(settings)))
    say("note: unless policy.toml grants a folder at /tmp, what the server writes there is gone after each call.")


def main(words: list[str]) -> int:
    if not words:
        say(str(__doc__))
        return 2
    source, *arguments = words
    return exit_code(lambda: wrap(source, arguments))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
