"""The two small programs of guest/, which an emulated CPU with AMX needs."""

from pathlib import Path

from tools.environment import DEV
from tools.project import BUILD, locked, quietly

SOURCES = Path(__file__).parent / "guest"
PROGRAMS = BUILD / "guest"


def compiled(name: str, *flags: str) -> Path:
    program, source = PROGRAMS / name, SOURCES / f"{name}.cpp"
    with locked(PROGRAMS):
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            PROGRAMS.mkdir(exist_ok=True)
            quietly("c++", "-std=c++20", "-O1", source, *flags, "-o", program, env=DEV.variables())
    return program


def products_program() -> Path:
    return compiled("amx_products", "-mamx-tile", "-mamx-int8")


def granting_library() -> Path:
    # No guards for static variables: they call syscall(), which this library replaces.
    return compiled("grant_amx", "-shared", "-fPIC", "-fno-threadsafe-statics", "-ldl")
