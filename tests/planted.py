"""The sampler built with one line made wrong, to show that a check can fail."""

import ctypes
import functools
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from builds import ROOT
from forest_kernels import isa, sampler

SOURCES = ROOT / "kernels/c/sampler"
CC = ["cc", "-O1", "-fPIC", f"-I{SOURCES}", f"-I{SOURCES.parent}", "-DFW_ISA=portable", "-DFW_ISA_PORTABLE"]


@functools.cache
def sound_objects():
    folder = tempfile.TemporaryDirectory()
    shared = [SOURCES.parent / name for name in ("arena.c", "team.c")]
    subprocess.run([*CC, "-c", *SOURCES.glob("*.c"), *shared], cwd=folder.name, check=True)
    return folder


@contextmanager
def planted(file, right, wrong):
    source = (SOURCES / file).read_text()
    assert source.count(right) == 1
    sound = [path for path in Path(sound_objects().name).glob("*.o") if path.stem != Path(file).stem]
    with tempfile.TemporaryDirectory() as folder:
        faulty, library = Path(folder, file), Path(folder, "faulty.so")
        faulty.write_text(source.replace(right, wrong))
        subprocess.run([*CC, "-shared", faulty, *sound, "-lm", "-o", library], check=True)
        with (
            mock.patch.object(sampler, "load_library", lambda _: ctypes.CDLL(library)),
            mock.patch.object(sampler, "_library", functools.cache(sampler._library.__wrapped__)),
            isa.use("portable"),
        ):
            yield
