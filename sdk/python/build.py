"""Builds the project in the working directory: app.py becomes component.wasm.

It runs on Python 3.9 or later. The guest is always the CPython inside componentize-py.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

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

ENTRY = """\
import sys
sys.dont_write_bytecode = True
from toolcell._component import load
Provider, Resources, Prompts, Completions = load({name!r})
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
    for site in (*VENV.glob("lib/python*/site-packages"), *VENV.glob("Lib/site-packages")):
        (site / "toolcell.pth").write_bytes(os.fsencode(f"{SDK}\n{PACKAGES}\n"))
    stamp.write_bytes(wanted)


def install_requirements() -> None:
    requirements, stamp = PROJECT / "requirements.txt", GUEST / "requirements.stamp"
    wanted = requirements.read_bytes() if requirements.is_file() else b""
    if holds(stamp, wanted):
        return
    shutil.rmtree(GUEST, ignore_errors=True)
    PACKAGES.mkdir(parents=True)
    if re.search(r"^\s*[^#\s]", wanted.decode("utf-8-sig", "replace"), re.MULTILINE):
        say("installing requirements.txt")
        installed, output = run([*PIP, "--no-compile", "--target", str(PACKAGES), "-r", str(requirements)])
        if not installed:
            raise BuildError("cannot install requirements.txt", "correct it as pip says above", output)
    stamp.write_bytes(wanted)


def project_name() -> str:
    settings = PROJECT / "capability.toml"
    text = settings.read_text("utf-8-sig", "replace") if settings.is_file() else ""
    name = re.search(r"""^\s*name\s*=\s*["']([^"']+)""", text, re.MULTILINE)
    return name[1] if name else PROJECT.name


def stage(folder: Path) -> None:
    """Lays out the SDK as componentize-py reads it. It writes beside what it reads, so these are copies."""
    shutil.copytree(SDK / "toolcell", folder / "python/toolcell", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "python/toolcell_entry.py").write_text(ENTRY.format(name=project_name()), "utf-8")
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
    output = output.replace('File "/1/', 'File "').replace('File "/2/', f'File "{PACKAGES.relative_to(PROJECT)}/')
    if "ModuleNotFoundError" in output or "ImportError" in output:
        advice = "list each package in requirements.txt; only pure Python works, with no C extensions"
    elif "wasm trap" in output or "KeyError" in output:
        advice = "top-level code runs during the build; use variables, the network and the caller inside a tool"
    else:
        advice = "correct the error above, and build again"
    return BuildError("cannot build app.py", advice, output)


def componentize() -> None:
    say("building component.wasm")
    # Inside the project, so that the rename stays on one file system.
    partial = PROJECT / f".component.{os.getpid()}.partial"
    try:
        with tempfile.TemporaryDirectory(prefix="toolcell-") as temporary:
            folder = Path(temporary)
            stage(folder)
            command = [str(PROGRAMS / "componentize-py"), "--quiet", "-d", str(folder / "wit"), "-w", "guest"]
            # The guest sees these as /0 and /1, and the requirements as /2.
            command += ["componentize", "-p", str(folder / "python"), "-p", str(PROJECT)]
            command += ["-o", str(partial), "toolcell_entry"]
            built, output = run(command, VIRTUAL_ENV=str(GUEST), RUST_BACKTRACE="0", RUST_LIB_BACKTRACE="0")
        if not built:
            raise explained(output)
        partial.replace(PROJECT / "component.wasm")
    finally:
        partial.unlink(missing_ok=True)


def main() -> int:
    try:
        if sys.version_info < (3, 9):  # noqa: UP036
            raise BuildError("this Python is too old", "install Python 3.9 or later as `python3`")
        if not (PROJECT / "app.py").is_file():
            raise BuildError(f"there is no app.py in {PROJECT}", "run this in the project's folder")
        install_toolchain()
        install_requirements()
        componentize()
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
    sys.exit(main())
