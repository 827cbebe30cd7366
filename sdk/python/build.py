"""Builds the project in the working directory: app.py, or the server that wrapped.json names, becomes component.wasm.

It runs on Python 3.9 or later. The guest is always the CPython inside componentize-py.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The SDK's folder is copied into new projects, so it must stay clean.
sys.dont_write_bytecode = True

import native  # noqa: E402
import survey  # noqa: E402

COMPONENTIZE = "componentize-py==0.25.1"

SDK = Path(__file__).resolve().parent
PROJECT = Path.cwd()
VENV = PROJECT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")
PIP = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input"]
# The requirements are kept apart, so that pip, linters and test runners stay out of the component.
GUEST = VENV / "guest"
PACKAGES = GUEST / "lib/site-packages"
# What `wrap.py` writes for a server on the MCP SDK: how to start it, and its source unless that is a package.
WRAPPED = PROJECT / "wrapped.json"
SERVER = PROJECT / "server"
# A server is somebody else's code, so no `setup.py` may run. Its wheels are chosen for the guest's Python.
WHEELS_ONLY = ["--only-binary", ":all:", "--python-version", "3.14"]

ENTRY = """\
import sys
sys.dont_write_bytecode = True
from toolcell import _imports
_imports.install()
from toolcell.{module} import load
Provider, Resources, Prompts, Completions = load(*{arguments!r})
"""


class BuildError(Exception):
    """What went wrong, and what to do about it."""

    def __init__(self, problem: str, advice: str, output: str = "") -> None:
        super().__init__(f"{output.strip()}\nerror: {problem}\nhelp: {advice}".lstrip())


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def run(command: list[str], **variables: str) -> tuple[bool, str]:
    """Whether the command succeeded, and what it printed."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    try:
        done = subprocess.run(
            command,
            env={**inherited, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except OSError as error:
        return False, str(error)
    return done.returncode == 0, done.stdout.decode(errors="replace")


def holds(stamp: Path, content: bytes) -> bool:
    return stamp.is_file() and stamp.read_bytes() == content


def make_venv() -> None:
    if PYTHON.exists() and any(PROGRAMS.glob("pip*")):
        return
    say("making .venv")
    made, output = run([sys.executable, "-m", "venv", str(VENV)])
    if not made:
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-venv"
        advice = f"it needs Python's venv and ensurepip modules; on Debian or Ubuntu, run `sudo apt install {package}`"
        raise BuildError("cannot make .venv", advice, output)


def install_toolchain() -> None:
    # With the paths in the stamp, a project that has moved is set up again.
    stamp, wanted = VENV / "toolchain.stamp", f"{COMPONENTIZE} {VENV} {SDK} {sys.version}".encode()
    if holds(stamp, wanted) and PYTHON.exists():
        return
    make_venv()
    say(f"installing {COMPONENTIZE}")
    installed, output = run([*PIP, "--force-reinstall", COMPONENTIZE])
    if not installed:
        advice = f"check that `{PYTHON} -m pip install {COMPONENTIZE}` works; if .venv is broken, delete it"
        raise BuildError("cannot install componentize-py", advice, output)
    # Lets editors and unit tests that use .venv import the SDK and the requirements.
    # A server's packages stay off that path, where they could run outside the sandbox.
    folders = f"{SDK}\n" if WRAPPED.exists() else f"{SDK}\n{PACKAGES}\n"
    for site in (*VENV.glob("lib/python*/site-packages"), *VENV.glob("Lib/site-packages")):
        (site / "toolcell.pth").write_bytes(os.fsencode(folders))
    stamp.write_bytes(wanted)


def install_packages(what: str, *arguments: str) -> None:
    say(f"installing {what}")
    options = WHEELS_ONLY if WRAPPED.exists() else []
    installed, output = run([*PIP, *options, "--no-compile", "--target", str(PACKAGES), *arguments])
    if not installed:
        raise BuildError(f"cannot install {what}", "correct it as pip says above", output)


def install_requirements() -> None:
    requirements, stamp = PROJECT / "requirements.txt", GUEST / "requirements.stamp"
    wanted = requirements.read_bytes() if requirements.is_file() else b""
    if holds(stamp, wanted):
        return
    shutil.rmtree(GUEST, ignore_errors=True)
    PACKAGES.mkdir(parents=True)
    if re.search(r"^\s*[^#\s]", wanted.decode("utf-8-sig", "replace"), re.MULTILINE):
        install_packages("requirements.txt", "-r", str(requirements))
    stamp.write_bytes(wanted)


def install_time_zones() -> None:
    """A sandbox has no system's time zones, so code that mentions `zoneinfo` gets the package of them."""
    if (PACKAGES / "tzdata").exists():
        return
    if any(b"zoneinfo" in file.read_bytes() for folder in (PROJECT, PACKAGES) for file in survey.sources(folder)):
        install_packages("tzdata", "tzdata")


def install_native_libraries() -> None:
    cache = os.environ.get("TOOLCELL_CACHE")
    try:
        native.install(PACKAGES, Path(cache) if cache else VENV / "cache", PYTHON, say)
    except native.NativeError as error:
        raise BuildError(error.problem, error.advice, error.output) from None


def own_sources(settings: dict[str, Any]) -> list[Path]:
    """Where a server's own code is, as opposed to its libraries."""
    packages = settings.get("packages", ())
    return [SERVER, *(path for name in packages for path in (PACKAGES / name, PACKAGES / f"{name}.py"))]


def wrapped_server() -> dict[str, Any]:
    """The settings in wrapped.json, with what the server's source shows today."""
    try:
        settings: dict[str, Any] = json.loads(WRAPPED.read_text("utf-8-sig"))
        if not isinstance(settings["start"], str):
            raise TypeError("`start` must be a string")
    except (ValueError, KeyError, TypeError) as error:
        advice = 'it is a JSON object such as {"start": "server", "arguments": []}'
        raise BuildError(f"cannot read {WRAPPED.name}: {error}", advice) from None
    found = survey.read(own_sources(settings))
    return {
        **settings,
        "variables": found.variables,
        "keeps_state": sorted(found.state - set(settings.get("caches", ()))),
    }


def project_name() -> str:
    settings = PROJECT / "capability.toml"
    text = settings.read_text("utf-8-sig", "replace") if settings.is_file() else ""
    name = re.search(r"""^\s*name\s*=\s*["']([^"']+)""", text, re.MULTILINE)
    return name[1] if name else PROJECT.name


def stage(folder: Path, server: dict[str, Any] | None) -> None:
    """Lays out the SDK as componentize-py reads it. It writes beside what it reads, so these are copies."""
    shutil.copytree(SDK / "toolcell", folder / "python/toolcell", ignore=shutil.ignore_patterns("__pycache__"))
    if server is None:
        entry = ENTRY.format(module="_component", arguments=[project_name()])
    else:
        entry = ENTRY.format(module="_server.offer", arguments=[project_name(), server])
        # The server can write to what it sees during the build, and must not see `.env` or the project.
        (folder / "server").mkdir()
        if SERVER.is_dir():
            hidden = shutil.ignore_patterns(".*", "__pycache__")
            shutil.copytree(SERVER, folder / "server", ignore=hidden, dirs_exist_ok=True)
    (folder / "python/toolcell_entry.py").write_text(entry, "utf-8")
    (folder / "wit/deps/toolcell").mkdir(parents=True)
    for name in ("capability.wit", "extensions.wit"):
        shutil.copyfile(SDK / "wit" / name, folder / "wit/deps/toolcell" / name)
    for file in (*SDK.glob("guest-wit/*.wit"), SDK / "wit/deps/keyvalue.wit"):
        shutil.copyfile(file, folder / ("wit" if file.name == "guest.wit" else "wit/deps") / file.name)


def explained(output: str) -> BuildError:
    """The app's own traceback, without the toolchain's frames and with the paths that the author knows."""
    output = re.sub(r"\A.*?^AssertionError: ", "", output, flags=re.DOTALL | re.MULTILINE)
    output = output.partition("\nCaused by:")[0] if output.startswith("Traceback") else output
    output = re.sub(r'^  File "(/0/|<frozen |/python/importlib/).*\n(    .*\n)*', "", output, flags=re.MULTILINE)
    own = f"{SERVER.name}/" if WRAPPED.exists() else ""
    output = output.replace('File "/1/', f'File "{own}').replace('File "/2/', f'File "{PACKAGES.relative_to(PROJECT)}/')
    if "ModuleNotFoundError" in output or "ImportError" in output:
        advice = "list each package in requirements.txt; of compiled ones, only pydantic and rpds-py work"
        if compiled := compiled_packages(output):
            advice = f"{compiled} has compiled parts, which a component cannot load; use a package in pure Python"
        if WRAPPED.exists():
            advice += ", or run the server as a process with `toolcell add pypi:`"
    elif WRAPPED.exists():
        advice = (
            "the build starts the server once, over stdio, with no network, granted folders or real variables.\n"
            f"Give it `arguments` or harmless `build_variables` in {WRAPPED.name}, or run it with `toolcell add pypi:`"
        )
    elif "wasm trap" in output or "KeyError" in output or "during the build" in output:
        advice = "top-level code runs during the build; use variables, the network and the caller inside a tool"
    else:
        advice = "correct the error above, and build again"
    return BuildError("cannot build the server" if WRAPPED.exists() else "cannot build app.py", advice, output)


def compiled_packages(output: str) -> str:
    """The packages that the end of a traceback names, and that hold libraries for this machine."""
    libraries = (file for file in PACKAGES.rglob("*") if file.suffix in (".so", ".pyd") and "wasi" not in file.name)
    names = {file.relative_to(PACKAGES).parts[0].partition(".")[0] for file in libraries}
    last = output[max(output.rfind('  File "'), 0) :]
    return ", ".join(sorted(name for name in names if re.search(rf"\b{re.escape(name)}\b", last)))


def componentize(server: dict[str, Any] | None) -> None:
    say("building component.wasm")
    # Inside the project, so that the rename stays on one file system.
    partial = PROJECT / f".component.{os.getpid()}.partial"
    try:
        with tempfile.TemporaryDirectory(prefix="toolcell-") as temporary:
            folder = Path(temporary)
            stage(folder, server)
            source = PROJECT if server is None else folder / "server"
            command = [str(PROGRAMS / "componentize-py"), "--quiet", "-d", str(folder / "wit"), "-w", "guest"]
            # The guest sees these as /0 and /1, and the requirements as /2.
            command += ["componentize", "-p", str(folder / "python"), "-p", str(source)]
            command += ["-o", str(partial), "toolcell_entry"]
            built, output = run(command, VIRTUAL_ENV=str(GUEST), RUST_BACKTRACE="0", RUST_LIB_BACKTRACE="0")
        if not built:
            raise explained(output)
        partial.replace(PROJECT / "component.wasm")
    finally:
        partial.unlink(missing_ok=True)


def build() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        raise BuildError("this Python is too old", "install Python 3.9 or later as `python3`")
    if not (PROJECT / "app.py").is_file() and not WRAPPED.is_file():
        raise BuildError(f"there is no app.py in {PROJECT}", "run this in the project's folder")
    install_toolchain()
    install_requirements()
    install_time_zones()
    install_native_libraries()
    componentize(wrapped_server() if WRAPPED.exists() else None)


def exit_code(work: Callable[[], None]) -> int:
    """Does the work, and tells the user why if it fails."""
    try:
        work()
    except BuildError as error:
        say(str(error))
        return 1
    except OSError as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(exit_code(build))
