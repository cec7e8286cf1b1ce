"""Bindings to c/forest.h, and to c/predict/predict.h and its thread back ends."""

import ctypes
import weakref
from collections.abc import Iterable, Mapping
from ctypes import c_double, c_int, c_int32, c_int64, c_void_p
from typing import Any

import numpy as np

from forest_kernels.library import library_path, load_library, members

LINKS = ("identity", "exp", "sigmoid", "softmax", "softplus", "signed_square", "step", "probit", "isolation",
         "sorted", "rising_softplus", "nonnegative")  # fmt: skip
COMPARISONS = ("auto", "float", "quantized", "flint")
KERNELS = ("auto", "sweep", "walk", "row sweep", "row function", "block function")
DOUBLE_ROWS, RAW, FROM_SPARSE, ALL_COLUMNS = 1, 2, 4, 8
FOUND_NAN, FOUND_INFINITY = 2, 3  # among the faults
RANGES_PER_KEY = 8
BACKENDS, MAX_THREADS = ("pool", "stealing", "openmp"), 256
MAX_DEPTH = 4_000  # for Shapley values
_FAULTS = {
    1: (MemoryError, "There is not enough memory for this forest."),
    2: (ValueError, "X contains NaN or a missing label, which the library that made this model refuses."),
    3: (ValueError, "X contains infinity, or a value too large for float32, which this model refuses."),
    4: (ValueError, "kernel='sweep' needs quantized thresholds, trees of at most 256 leaves, "
                    "at most 1,048,576 distinct splits, and category codes without huge gaps."),
    5: (ValueError, f"A tree is deeper than {MAX_DEPTH:,} splits, the limit for contributions."),
}  # fmt: skip


class Forest(ctypes.Structure):
    """An FwForest, which keeps the arrays that it points to."""

    _fields_ = (
        *members(c_int64, "n_shapes n_trees n_features n_outputs width"),
        *members(c_void_p, "start feature threshold left right flags set_start set_words"),
        *members(c_void_p, "tree_shape tree_output value_start values base"),
        *members(c_double, "divisor link_scale link_divisor missing_value"),
        *members(c_int32, "link second_column_only double_sums double_input"),
        *members(c_int32, "allow_nan allow_infinity flush_near_zero negative_fraction_is_code_zero"),
        *members(c_int64, "n_slopes"),
        *members(c_void_p, "linear_features linear_centre linear_low linear_high linear_slopes"),
        ("n_complete", c_int64),
        ("complete_columns", c_void_p),
        *members(c_int64, "n_inputs n_tables"),
        *members(c_void_p, "part_start key_start part_feature widths directory part_test part_value"),
        *members(c_void_p, "keys statistics"),
        ("n_draws", c_int64),
        ("count", c_void_p),
    )

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._arrays = {k: np.require(v, requirements=("C", "A")) for k, v in fields.items() if np.ndim(v)}
        super().__init__(**{**fields, **{name: array.ctypes.data for name, array in self._arrays.items()}})


class Plan(ctypes.Structure):
    _fields_ = (
        *members(c_int32, "isa kernel comparison n_threads force_threads"),
        *members(c_void_p, "backend row_function block_function context"),
        *members(c_int64, "sweep_from rows_per_thread"),
    )


def check(status: int) -> None:
    if status:
        kind, message = _FAULTS[status]
        raise kind(message)


def backend_address(name: str) -> int | None:
    if name == "openmp" and not has_openmp():
        raise ValueError("threads='openmp' is not available: this build was made without OpenMP.")
    library = load_library("openmp" if name == "openmp" else "predict")
    return ctypes.cast(library[f"fw_run_{name}"], c_void_p).value


def has_openmp() -> bool:
    return library_path("openmp").exists()


def key_directory(keys: np.ndarray, key_start: np.ndarray) -> np.ndarray:
    """Each table's keys fall into even ranges of uint64. The place of the first key from each range on."""
    places = []
    for table in np.split(keys >> 32, key_start[1:-1]):
        n_ranges = RANGES_PER_KEY * len(table)
        places.append((table * n_ranges >> 32).searchsorted(np.arange(n_ranges, dtype=np.uint64)))
    return np.concatenate(places).astype(np.int32)


def hash_labels(labels: Iterable[Any]) -> np.ndarray:
    """CatBoost's hash of each label's text, as float64. True and 1.0 are "1". None and NaN give NaN."""
    texts = [label.encode() if type(label) is str else _as_bytes(label) for label in labels]
    lengths, hashes = np.array([len(text or b"") for text in texts], np.int64), np.empty(len(texts))
    addresses = c_void_p(lengths.ctypes.data), c_int64(len(texts)), c_void_p(hashes.ctypes.data)
    load_library("predict").fw_hash_labels(b"".join(filter(None, texts)), *addresses)
    if None in texts:
        hashes[[text is None for text in texts]] = np.nan
    return hashes


def _as_bytes(label: Any) -> bytes | None:
    is_whole = isinstance(label, float | np.floating) and float(label).is_integer()
    if is_whole or isinstance(label, int | np.integer | np.bool_):
        return b"%d" % int(label)
    if label is None or label != label:
        return None
    return label if isinstance(label, bytes) else str(label).encode()


class Scorer:
    """A prepared FwPredictor. `forest` holds the fields of an FwForest; `plan` is completed in place."""

    def __init__(self, forest: Mapping[str, Any], plan: Plan) -> None:
        library = load_library("predict")
        self._forest, self.handle = Forest(forest), c_void_p()
        check(library.fw_prepare(*map(ctypes.byref, (self._forest, plan, self.handle))))
        weakref.finalize(self, library.fw_release, self.handle).atexit = False  # threads may still be scoring
        self._score = library.fw_score
        self._score.argtypes = (c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p, c_int, c_void_p)
        # (handle, bytes, mode, ctypes array) -> status. Declaring the types would double the cost of a call.
        self.score_row = library.fw_score_row

    def score(self, rows: np.ndarray, mode: int, out: np.ndarray, margins: np.ndarray | None = None) -> None:
        """Rows are native float32 or float64, with any strides. The rest are contiguous, of one type."""
        mode |= DOUBLE_ROWS * (rows.itemsize == 8)
        start = None if margins is None else margins.ctypes.data
        given = rows.ctypes.data, len(rows), *rows.strides
        check(self._score(self.handle, *given, start, mode, out.ctypes.data))
