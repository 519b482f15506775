"""What confined code needs of this machine: the programs and libraries to read, and an environment."""

import os
import shutil
import site
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from reflexion_graph.tools.sandbox.policy import Sandbox, SandboxError

INSIDE = Path(__file__).with_name("_inside")
PYTHON_SETTINGS = {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1", "PYTHONHASHSEED": "0"}

# Not all of /usr, /opt or /etc: projects live in /usr/src and /opt, and secrets in /etc.
_SYSTEM = {
    "/": "bin sbin lib lib32 lib64 nix/store snap home/linuxbrew/.linuxbrew",
    "/usr": "bin sbin lib lib32 lib64 libexec include share *-linux-*",
    "/usr/local": "bin sbin lib lib64 libexec include share",
    "/etc": "ld.so.cache ld.so.conf* ld-musl-* localtime timezone passwd group nsswitch.conf mime.types "
    "java* maven fonts gitconfig ssl/openssl.cnf crypto-policies",
    "/dev": "zero random urandom",
    "/proc": "cpuinfo meminfo stat",
    "/sys": "devices/system/cpu fs/cgroup",
}
_NETWORK = {
    "/etc": "resolv.conf hosts host.conf gai.conf services ssl/certs ssl/cert.pem pki/ca-trust pki/tls/certs"
}

# A folder that holds one of these is an installation, such as a virtual environment, a JDK or pyenv.
_MARKS = (
    *("pyvenv.cfg", "conda-meta", "shims", "lib/python3*/os.py", "include/node", "pkg/tool"),
    *("lib/rustlib", "lib/modules", "lib/gcc", "lib/clang", "lib/ruby", "boot/plexus-*"),
)

_TOOLCHAINS = ("python", "python3", "node", "cargo", "go", "java", "cc", "c++", "make", "git")


def inside(module: str, parent: str | Path = INSIDE.parent) -> list[str]:
    """An interpreter's arguments to run a module of `_inside`, which is in the folder `parent`."""
    start = f"import sys; sys.path.append(sys.argv[1]); from _inside.{module} import main; sys.path.pop()"
    return ["-c", f"{start}; main()", str(parent)]


def user_path() -> str:
    """Where the user's shell finds programs. An active virtual environment that it lacks comes first."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    active = str(Path(os.environ.get("VIRTUAL_ENV", ""), "bin"))
    return os.pathsep.join(filter(os.path.isabs, folders if active in folders else [active, *folders]))


def search_path() -> str:
    """The user's programs, and only then those installed beside this one."""
    return os.pathsep.join(filter(None, [user_path(), str(Path(sys.executable).parent)]))


def python_environment() -> dict[str, str]:
    """The variables that an interpreter reads as it starts."""
    needed = ("LD_LIBRARY_PATH", "SYSTEMROOT")
    return {
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        **PYTHON_SETTINGS,
        "PYTHONUSERBASE": site.getuserbase(),
        **{name: os.environ[name] for name in needed if name in os.environ},
    }


def toolchain_environment(network: bool) -> dict[str, str]:
    """Where toolchains keep what the user has installed, since HOME is a scratch folder."""
    chosen = ("JAVA_HOME", "GOROOT", "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "VIRTUAL_ENV", "COMSPEC", "PATHEXT")
    return {
        **python_environment(),
        **{name: str(folder) for name, folder in _homes().items()},
        **{name: os.environ[name] for name in chosen if name in os.environ},
        **({} if network else {"CARGO_NET_OFFLINE": "true", "GOPROXY": "off"}),
        "CARGO_BUILD_JOBS": "4",
        "GOMAXPROCS": "4",
        "GOTOOLCHAIN": "local",
        "NO_COLOR": "1",
    }


def _homes() -> dict[str, Path]:
    usual = {
        "RUSTUP_HOME": ".rustup",
        "CARGO_HOME": ".cargo",
        "GOMODCACHE": "go/pkg/mod",
        "PYENV_ROOT": ".pyenv",
    }
    homes = {name: Path(os.environ.get(name) or Path.home() / folder) for name, folder in usual.items()}
    return {name: folder for name, folder in homes.items() if os.path.isdir(folder)}  # noqa: PTH112


def granted(sandbox: Sandbox) -> list[str]:
    try:
        return [str(Path(path).expanduser().resolve(strict=True)) for path in sandbox.readable]
    except FileNotFoundError as error:
        raise SandboxError(f"The sandbox cannot make {error.filename} readable: it is not there.") from None


def readable(sandbox: Sandbox, programs: Sequence[str], path: str) -> list[str]:
    """All that code may read, if it starts these `programs` from the search path `path`."""
    private = (os.path.expanduser("~"), os.getcwd())  # noqa: PTH109, PTH111
    always = [*_for_python(sandbox.network, private), *granted(sandbox)]
    if not programs:
        return always
    # A program may start the usual toolchains in turn.
    found = (shutil.which(program, path=path) for program in {*programs, *_TOOLCHAINS})
    paths = [part for program in found if program for part in _installation(Path(program), private)]
    homes = _homes()
    if cargo := homes.pop("CARGO_HOME", None):
        # Not the whole folder, which holds credentials.toml.
        paths += [cargo / part for part in ("bin", "registry", "git", "config.toml", "config")]
    return always + _distinct([*paths, *homes.values()])


@lru_cache(16)
def _for_python(network: bool, private: tuple[str, str]) -> list[str]:
    places = [*_SYSTEM.items(), *(_NETWORK.items() if network else ())]
    system = [path for folder, names in places for name in names.split() for path in Path(folder).glob(name)]
    packages = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    python = _installation(Path(sys.executable), private)
    standard_library = Path(os.__file__).parent
    return _distinct([*system, *python, standard_library, *map(Path, packages), INSIDE])


def _installation(program: Path, private: tuple[str, str]) -> Iterator[Path]:
    """A program, and the installation that it belongs to, but never the user's home or project."""
    if not program.is_absolute():
        return
    yield program
    for prefix in {program.parent.parent, program.resolve().parent.parent}:
        if prefix.name == ".local":
            yield from prefix.glob("lib*/python3*")  # What `pip install --user` put there.
        if str(prefix) in ("/", "/usr", "/usr/local") or not any(any(prefix.glob(mark)) for mark in _MARKS):
            continue
        holds_private = any(Path(folder).resolve().is_relative_to(prefix.resolve()) for folder in private)
        if holds_private or prefix.name == ".local":
            yield from (prefix / "bin", prefix / "pyvenv.cfg", *prefix.glob("lib*/python3*"))
        else:
            yield prefix
        if (base := (prefix / "bin/python").resolve()).parent.parent != prefix.resolve() and base.exists():
            yield from _installation(base, private)


def _distinct(paths: Iterable[Path]) -> list[str]:
    """The real paths that exist, without those that lie inside another."""
    real = {path.resolve() for path in paths if os.path.exists(path)}  # noqa: PTH110
    return sorted(str(path) for path in real if real.isdisjoint(path.parents))
