"""Writes a forest as one C file, in three steps: profile, lay out, emit. Start with `export_c`."""

from workbench.codegen.compiler import CompilerError
from workbench.codegen.export import export_c
from workbench.codegen.options import Options
from workbench.codegen.profiling import Profile, profile_forest
from workbench.codegen.tuning import Tuning, tune

__all__ = ["CompilerError", "Options", "Profile", "Tuning", "export_c", "profile_forest", "tune"]
