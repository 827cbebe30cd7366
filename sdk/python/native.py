"""Builds the Rust extensions that the usual libraries need for WASI, from their source packages, once for each version.

No index has such wheels. Only these two packages are built, since a build runs their code outside the sandbox.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

TARGET = "wasm32-wasip2"
FLAGS = "CARGO_TARGET_WASM32_WASIP2_RUSTFLAGS"
# The CPython inside componentize-py.
PYTHON = "3.14"
SUFFIX = ".cpython-314-wasm32-wasi.so"
PYO3_CONFIG = f"""\
implementation=CPython
version={PYTHON}
shared=true
abi3=false
pointer_width=32
build_flags=
suppress_build_script_link_lines=true
"""


class Extension(NamedTuple):
    distribution: str
    package: str
    module: str


EXTENSIONS = (Extension("pydantic_core", "pydantic_core", "_pydantic_core"), Extension("rpds_py", "rpds", "rpds"))


class NativeError(Exception):
    """What went wrong, what to do about it, and what the failing program printed."""

    def __init__(self, problem: str, advice: str, output: str = "") -> None:
        super().__init__(f"{output.strip()}\nerror: {problem}\nhelp: {advice}".lstrip())
        self.problem = problem
        self.advice = advice
        self.output = output


def install(packages: Path, cache: Path, python: Path, say: Callable[[str], None]) -> None:
    """Puts the WASI build of each of these extensions in the place of this machine's. `python` has pip."""
    for extension in EXTENSIONS:
        for found in packages.glob(f"{extension.distribution}-*.dist-info"):
            version = found.name.removesuffix(".dist-info").partition("-")[2]
            library = cache / "python" / f"{extension.distribution}-{version}{SUFFIX}"
            if not library.is_file():
                say(f"building {extension.distribution} {version} for WebAssembly, once; it takes a few minutes")
                build(extension, version, library, python)
            folder = packages / extension.package
            for own in (*folder.glob("*.so"), *folder.glob("*.pyd")):
                own.unlink()
            shutil.copyfile(library, folder / f"{extension.module}{SUFFIX}")


def output_of(command: list[str], problem: str, advice: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    except OSError as error:
        raise NativeError(problem, advice, str(error)) from error
    if done.returncode != 0:
        raise NativeError(problem, advice, done.stdout + done.stderr)
    return done.stdout.strip()


def find_linker(name: str) -> Path:
    """Rust's own, once it is known that Rust can build for the target."""
    problem = f"{name} is written in Rust, and Rust's {TARGET} target is not installed"
    advice = f"install Rust from https://rustup.rs, and run `rustup target add {TARGET}`"
    library_folder = ["rustc", "--print", "target-libdir"]
    flags = os.environ.get(FLAGS, "").split()
    if not Path(output_of([*library_folder, "--target", TARGET, *flags], problem, advice)).is_dir():
        raise NativeError(problem, advice)
    return Path(output_of(library_folder, problem, advice)).parent / "bin/rust-lld"


def fetch_source(extension: Extension, version: str, folder: Path, python: Path) -> Path:
    """Unpacks the source package, from the index that pip is set to. Returns the folder of its Cargo.toml."""
    wanted = f"{extension.distribution}=={version}"
    download = [str(python), "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
    download += ["--no-binary", extension.distribution, "--dest", str(folder), wanted]
    output_of(download, f"cannot download the source of {wanted}", "correct it as pip says above")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        for member in archive:
            contents = archive.extractfile(member) if member.isfile() else None
            path = (folder / member.name).resolve()
            if contents and path.is_relative_to(folder.resolve()):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(contents.read())
    return min(folder.glob("**/Cargo.toml"), key=lambda path: len(path.parts)).parent


def compile_source(source: Path, scratch: Path) -> Path:
    """Returns a static library. Cargo's own output is the progress."""
    (scratch / "pyo3.cfg").write_text(PYO3_CONFIG)
    # A built guest should not hold its author's paths. These flags are split at spaces.
    remapped = [f"--remap-path-prefix={path}=~" for path in (Path.home(), scratch) if " " not in str(path)]
    variables = {
        FLAGS: " ".join([os.environ.get(FLAGS, ""), "-Crelocation-model=pic", *remapped]),
        "PYO3_CONFIG_FILE": str(scratch / "pyo3.cfg"),
        "PYO3_BUILD_EXTENSION_MODULE": "1",
        "CARGO_TARGET_DIR": str(scratch / "target"),
        "CARGO_PROFILE_RELEASE_LTO": "off",
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "4",
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": "s",
    }
    command = ["cargo", "rustc", "--locked", "--release", "--lib", "--target", TARGET, "--crate-type", "staticlib"]
    done = subprocess.run(
        command, cwd=source, env={**os.environ, **variables}, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False
    )
    if done.returncode != 0:
        raise NativeError(f"cannot build {source.name}", "correct it as cargo says above, or use another version")
    return next((scratch / "target" / TARGET / "release").glob("*.a"))


def read_size(module: bytes, at: int) -> tuple[int, int]:
    """A LEB128 number, and where it ends."""
    end = next(index for index in range(at, len(module)) if module[index] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(module[at:end])), end


def needed_parts(module: bytes) -> Iterator[bytes]:
    """Without names, and without the types of the worlds that it exports, which componentize-py would try to link."""
    at = len(b"\0asm\1\0\0\0")
    yield module[:at]
    while at < len(module):
        size, body = read_size(module, at + 1)
        name = b""
        if module[at] == 0:
            length, start = read_size(module, body)
            name = module[start : start + length]
        if not re.fullmatch(rb"name|component-type(?!.*:imports:).*", name):
            yield module[at : body + size]
        at = body + size


def build(extension: Extension, version: str, library: Path, python: Path) -> None:
    linker = find_linker(extension.distribution)
    library.parent.mkdir(parents=True, exist_ok=True)
    # Not in the cache, which may lie inside a Cargo workspace.
    with tempfile.TemporaryDirectory(prefix="toolcell-") as temporary:
        scratch = Path(temporary)
        archive = compile_source(fetch_source(extension, version, scratch / "source", python), scratch)
        entry = f"PyInit_{extension.module}"
        linked = scratch / "linked.so"
        link = [str(linker), "-flavor", "wasm", "--shared", "--experimental-pic", "--unresolved-symbols=import-dynamic"]
        link += ["--gc-sections", "--no-export-dynamic", "-Bsymbolic", "--strip-debug"]
        link += [f"--export={entry}", f"--undefined={entry}", str(archive), "-o", str(linked)]
        output_of(link, f"cannot link {extension.distribution} {version}", "use another version of it")
        partial = library.with_suffix(f".{os.getpid()}")
        partial.write_bytes(b"".join(needed_parts(linked.read_bytes())))
        partial.replace(library)
