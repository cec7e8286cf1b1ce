"""Prepares a forest for the engine, comparison and threads that were asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forest_kernels import isa, predict
from forest_kernels.cores import count_threads
from forest_kernels.predict import BACKENDS, MAX_THREADS, backend_address
from workbench.forest.schema import Forest
from workbench.tables.choices import check_choice


@dataclass(frozen=True)
class Plan:
    """What runs when a predictor is called."""

    engine: str
    kernel: str  # "sweep" or "walk"; for the other engines, the engine's name
    thresholds: str
    isa: str | None  # of our C kernels
    threads: str
    n_jobs: int
    small_kernel: str  # "row sweep" or "walk" where `kernel` is a sweep that does not pay for few rows
    sweep_from: int  # fewer rows than this go to `small_kernel`; 0 without a sweep
    rows_per_thread: int  # the fewest for which a thread is used

    def kernel_for(self, n_rows: int) -> str:
        return self.small_kernel if n_rows / self.threads_for(n_rows) <= self.sweep_from - 1 else self.kernel

    def threads_for(self, n_rows: int) -> int:
        return max(1, min(self.n_jobs, n_rows // self.rows_per_thread))

    def __str__(self) -> str:
        kernel = f"c engine, {self.kernel} kernel on {self.isa}" if self.isa else f"{self.engine} engine"
        if self.sweep_from > 1:
            kernel += f" ({self.small_kernel} below {self.sweep_from:,} rows)"
        shared = f"{self.n_jobs} {self.threads} threads from {2 * self.rows_per_thread:,} rows"
        return f"{kernel}, {self.thresholds} thresholds, {shared if self.n_jobs > 1 else 'one thread'}"


class Engine:
    """The engines differ only in the code that adds a row's leaves. The C scorer does all the rest."""

    def __init__(
        self, forest: Forest, engine: str, thresholds: str, threads: str, n_jobs: int | None, **more: Any
    ) -> None:
        kernel, force_threads = more.pop("kernel", "auto"), more.pop("force_threads", False)
        check_choice("engine", engine, ("c", "numba", "generated"))
        check_choice("thresholds", thresholds, predict.COMPARISONS)
        check_choice("threads", threads, BACKENDS)
        check_choice("kernel", kernel, ("auto", "sweep", "walk"))
        if kernel != "auto" and engine != "c":
            raise ValueError(f"kernel={kernel!r} belongs to engine='c', not to engine={engine!r}.")
        if more and engine != "generated":
            raise TypeError(f"engine={engine!r} has no option {', '.join(map(repr, more))}.")
        n_threads = min(count_threads(n_jobs), MAX_THREADS)
        if (n_jobs or 0) > MAX_THREADS:
            raise ValueError(f"n_jobs={n_jobs} is past the limit of {MAX_THREADS} threads.")

        asked = predict.Plan(isa=isa.current_number(), n_threads=n_threads, force_threads=bool(force_threads))
        asked.backend = backend_address(threads)
        fields = kernel_fields(forest)
        code: Any = None  # what the scorer calls into, which must be kept alive
        if engine == "numba":
            from forest_kernels.predict_numba import BlockFunction

            kernel, thresholds = "block function", "float" if thresholds == "auto" else thresholds
            code = BlockFunction(fields, predict.COMPARISONS.index(thresholds))
            asked.block_function, asked.context = code.address, code.context
        elif engine == "generated":
            from workbench.codegen.generated import load_generated

            code = load_generated(forest, thresholds=thresholds, **more)
            kernel, thresholds, asked.row_function = "row function", code.options.thresholds, code.address
        asked.kernel, asked.comparison = predict.KERNELS.index(kernel), predict.COMPARISONS.index(thresholds)
        self.code, self.scorer = code, predict.Scorer(fields, asked)
        small_kernel = predict.KERNELS[asked.kernel] if engine == "c" else engine
        self.plan = Plan(
            engine,
            kernel="sweep" if asked.sweep_from else small_kernel,
            small_kernel=small_kernel,
            thresholds=predict.COMPARISONS[asked.comparison],
            isa=isa.NAMES[asked.isa] if engine == "c" else None,
            threads=threads,
            n_jobs=asked.n_threads,
            sweep_from=asked.sweep_from,
            rows_per_thread=1 if asked.force_threads else asked.rows_per_thread,
        )
        # About a fifth of a second's worth, so that Ctrl-C is heard.
        self.rows_per_call = 4096 * asked.rows_per_thread * asked.n_threads


def kernel_fields(forest: Forest) -> dict[str, Any]:
    """The fields of an FwForest. Most have the same names in the forest, its shapes or its rules."""
    rules = forest.rules
    with np.errstate(over="ignore", under="ignore"):
        missing_value = float(np.array(rules.missing_value, rules.dtype))  # None becomes NaN
    own = ("n_draws", "n_trees", "n_outputs", "tree_shape", "tree_output", "value_start", "values", "divisor")
    same = vars(forest.shapes) | vars(rules) | {name: getattr(forest, name) for name in own}
    fields = {name: same[name] for name in same if hasattr(predict.Forest, name)}
    if linear := forest.linear:
        fields |= {f"linear_{name}": array for name, array in vars(linear).items()}
        fields["n_slopes"] = len(linear.features)
    if tables := forest.statistics:
        fields |= {"statistics" if name == "values" else name: array for name, array in vars(tables).items()}
        fields["n_tables"] = len(tables.widths)
        fields["directory"] = predict.key_directory(tables.keys, tables.key_start)
    return fields | {
        "n_shapes": len(forest.shapes),
        "n_features": forest.n_features + forest.n_statistics,
        "n_inputs": forest.n_features,
        "width": forest.values.shape[1],
        "base": forest.base.astype(np.float64),
        "link": predict.LINKS.index(forest.link.name),
        "link_scale": forest.link.scale,
        "link_divisor": forest.link.divisor,
        "missing_value": missing_value,
        "second_column_only": forest.is_two_column_binary,
        "double_sums": forest.values.dtype == np.float64,
        "double_input": rules.dtype == "float64",
        "complete_columns": np.array(rules.complete_columns, np.int32),
        "n_complete": len(rules.complete_columns),
    }
