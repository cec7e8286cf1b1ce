"""Every structure that a binding declares has the layout of its twin in the C headers."""

import ctypes
import importlib
import re
import subprocess

import numpy as np
import pytest

from builds import ROOT

C = ROOT / "kernels" / "c"
STRUCT = re.compile(r"typedef struct\s*\w*\s*\{([^{}]*)\}\s*(Fw\w+);")
INTEGER, POINTER, REAL = 1, 5, 8  # from __builtin_classify_type


def mirrors():
    """The ctypes structures and NumPy records of every binding, found without a list to keep up."""
    found = {}
    for path in sorted(ROOT.glob("kernels/forest_kernels/[a-z]*.py")):
        if "load_library" in path.read_text():
            for name, value in vars(importlib.import_module(f"forest_kernels.{path.stem}")).items():
                if isinstance(value, np.dtype) and value.names:
                    found[f"{path.stem}.{name}"] = np.ctypeslib.as_ctypes_type(value)
                elif isinstance(value, type) and issubclass(value, ctypes.Structure):
                    found[f"{path.stem}.{name}"] = value
    return found


def twin_of(mirror):
    """The header and name of the C structure whose members' names are most like the mirror's."""
    names, scores = {name for name, _ in mirror._fields_}, []
    for header in C.rglob("*.h"):
        for body, struct in STRUCT.findall(re.sub(r"//.*", "", header.read_text())):
            members = set(re.findall(r"(\w+)(?:\[\w+\]|\)\(.*\))?[,;]", body))
            scores.append((len(names & members) / len(names | members), header, struct))
    return max(scores)[1:]


def kind_of(ctype):
    code = getattr(ctype, "_type_", None)
    if issubclass(ctype, ctypes.Structure | ctypes.Array):
        return None
    return REAL if code in ("f", "d") else INTEGER if code in tuple("bBhHiIlLqQ?") else POINTER


def complaints(mirror):
    header, struct = twin_of(mirror)
    facts, zeros = [f"sizeof({struct}) == {ctypes.sizeof(mirror)}"], []
    for name, ctype in mirror._fields_:
        member, kind = f"(({struct} *)0)->{name}", kind_of(ctype)
        facts += [f"offsetof({struct}, {name}) == {getattr(mirror, name).offset}"]
        facts += [f"sizeof({member}) == {ctypes.sizeof(ctype)}"]
        facts += [f"__builtin_classify_type({member}) == {kind}"] if kind else []
        zeros += ["0" if kind else "{0}"]
    lines = [
        f'#include <stddef.h>\n#include "{header}"',
        *(f'_Static_assert({fact}, "{fact}");' for fact in facts),
        f"{struct} whole = {{{', '.join(zeros)}}};",  # finds a member that the mirror lacks, even in padding
    ]
    command = ["cc", "-fsyntax-only", "-Werror=missing-field-initializers", f"-I{C}", "-xc", "-"]
    run = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    return run.stderr if run.returncode else ""


MIRRORS = mirrors()


@pytest.mark.parametrize("name", MIRRORS)
def test_a_structure_matches_its_header(name):
    assert complaints(MIRRORS[name]) == ""


@pytest.mark.parametrize(
    "mistake",
    [
        lambda fields: fields[:-1],
        lambda fields: [fields[1], fields[0], *fields[2:]],
        lambda fields: [(name, ctypes.c_float if kind is ctypes.c_int32 else kind) for name, kind in fields],
    ],
    ids=["a member left out", "two swapped", "a float for an integer"],
)
def test_a_planted_mistake_is_found(mistake):
    fields = mistake(list(MIRRORS["sampler.State"]._fields_))
    assert complaints(type("Wrong", (ctypes.Structure,), {"_fields_": fields}))
