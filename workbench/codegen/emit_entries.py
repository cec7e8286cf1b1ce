"""Step three, for the caller: the functions that the file exports."""

from dataclasses import replace

import numpy as np

from workbench.codegen.ctext import array, function, literal, narrowed
from workbench.codegen.emit_link import EACH, link_statements, n_predictions
from workbench.codegen.keys import Levels, round_down
from workbench.codegen.plan import Plan

STAND_IN = """\
/* A float that lies between the same two of the n sorted cuts as x, and so takes the same branches. */
static float @stand_in(const double *cuts, size_t n, double x) {
  const float nearest = (float)x;
  size_t low = 0;
  for (size_t rest = n; rest > 1; rest -= rest / 2) low = cuts[low + rest / 2] < x ? low + rest / 2 : low;
  low += (size_t)(cuts[low] < x);
  if (low < n && (double)nearest > cuts[low]) return nextafterf(nearest, -INFINITY);
  if (low > 0 && (double)nearest <= cuts[low - 1]) return nextafterf(nearest, INFINITY);
  return nearest;
}"""


def out_type(plan: Plan) -> str:
    return "float" if plan.options.no_double else "double"


def signatures(plan: Plan, row: str) -> dict[str, str]:
    """Of the exported functions that take rows of the C type `row`."""
    suffix, forest = "_double" * (row != plan.options.rows), plan.forest
    found = {
        name: f"void @{name}{suffix}(const {row} *row, {out_type(plan)} *out)"
        for name in ("predict", "predict_raw")
    }
    if forest.classes and forest.choice.class_counts:
        found["predict_classes"] = f"void @predict_classes{suffix}(const {row} *row, int *out)"
    elif forest.classes:
        found["predict_class"] = f"int @predict_class{suffix}(const {row} *row)"
    return found


def emit_entries(plan: Plan, add_trees: list[str]) -> list[str]:
    forest = plan.forest
    divided = "sum[k]" if forest.divisor == 1 else f"sum[k] / {literal(forest.divisor, plan.sum_dtype)}"
    scores = [
        "@input in;",
        "@value sum[@N_RAW];",
        "@read(row, &in);",
        f"{EACH} sum[k] = @base[k];",
        *add_trees,
        f"{EACH} m[k] = {divided};",
    ]
    parts = [
        array("@base", np.asarray(forest.base, plan.sum_dtype)),
        function(f"@APART static void @scores(const {plan.tree_rows} *row, @value *m)", scores),
    ]
    endings = {
        "predict": link_statements(forest, plan.sum_dtype, out_type(plan)),
        "predict_raw": [f"{EACH} out[k] = m[k];"],
        "predict_class": ["int picked;", "@pick(m, &picked);", "return picked;"],
        "predict_classes": ["@pick(m, out);"],
    }
    if forest.classes:
        parts += _pick(plan)
    for row in plan.row_types:
        scorer = "@scores"
        if row != plan.tree_rows:
            scorer = f"@scores_of_{row}s"
            tables, steps = _to_floats(plan.stand_ins) if plan.stand_ins else ([], [])
            converted = [
                f"{plan.tree_rows} copy[@N_FEATURES];",
                f"for (size_t j = 0; j < @N_FEATURES; j++) copy[j] = ({plan.tree_rows})row[j];",
                *steps,
                "@scores(copy, m);",
            ]
            parts += [*tables, function(f"static void {scorer}(const {row} *row, @value *m)", converted)]
        for name, signature in signatures(plan, row).items():
            parts.append(function(signature, ["@value m[@N_RAW];", f"{scorer}(row, m);", *endings[name]]))
    return parts


def _to_floats(levels: Levels) -> tuple[list[str], list[str]]:
    tables = [
        STAND_IN,
        array("@exact_cuts", np.concatenate(levels.cuts)),
        array("@exact_start", narrowed(np.cumsum([0, *map(len, levels.cuts)]))),
        array("@exact_columns", narrowed(levels.columns)),
    ]
    return tables, [
        f"for (size_t j = 0; j < {len(levels.columns)}; j++) {{",
        "  const size_t column = @exact_columns[j], first = @exact_start[j];",
        "  copy[column] = @stand_in(@exact_cuts + first, @exact_start[j + 1] - first, row[column]);",
        "}",
    ]


def _pick(plan: Plan) -> list[str]:
    """Defines `@pick(m, picked)`, which chooses each target's class as `Forest.predict_class` does."""
    choice, n_classes = plan.forest.choice, len(plan.forest.classes or ())
    counts = choice.class_counts or (n_classes,)
    every_column = replace(plan.forest, classes=None)  # of two classes, `predict` gives only the second
    width, scored = plan.forest.n_outputs, [f"{EACH} out[k] = m[k];"]
    if choice.on != "raw":
        width = n_predictions(every_column)
        scored = link_statements(every_column, plan.sum_dtype, out_type(plan))
    cut = round_down(np.array([choice.cut], np.float64), np.dtype(out_type(plan)))
    tables, steps = [], [f"picked[t] = out[t] > {literal(cut[0], cut.dtype)};"]
    if width == n_classes:
        tables = [array("@class_start", narrowed(np.cumsum([0, *counts])))]
        steps = [
            "size_t best = @class_start[t];",
            "for (size_t k = best + 1; k < @class_start[t + 1]; k++) best = out[k] > out[best] ? k : best;",
            "picked[t] = (int)(best - @class_start[t]);",
        ]
    loop = function(f"for (size_t t = 0; t < {len(counts)}; t++)", steps).splitlines()
    body = [f"{out_type(plan)} out[{width}];", *scored, *loop]
    return [*tables, function("static void @pick(@value *m, int *picked)", body)]
