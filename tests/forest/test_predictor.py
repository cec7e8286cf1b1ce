"""The Predictor: engines, inputs, links and options."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse, special

from plain_forest import raw_scores
from random_forests import edge_rows, random_forest
from workbench.forest import Link
from workbench.tables.columns import Column
from workbench.tables.labels import TableWarning

LINKS = {
    "identity": lambda m: m,
    "exp": np.exp,
    "sigmoid": special.expit,
    "softmax": lambda m: special.softmax(m, axis=1),
    "softplus": lambda m: np.logaddexp(0, m),
    "signed_square": lambda m: np.sign(m) * m**2,
    "step": lambda m: m > 0,
    "isolation": lambda m: -(2.0**-m),
    "probit": lambda m: (
        np.cumprod(np.c_[np.ones(len(m)), special.ndtr(m)], axis=1) * np.c_[special.ndtr(-m), np.ones(len(m))]
    ),
}


def assert_scores(predictor, X, forest, rows):
    expected = raw_scores(forest, rows)
    np.testing.assert_array_equal(predictor.predict_raw(X).reshape(expected.shape), expected)


def named_forest():
    forest = random_forest(0, n_features=3, n_trees=12, n_codes=5, max_leaves=8, missing_value=None)
    return replace(forest, columns=(Column("town", "category", ("x", "y", "z")), Column("a"), Column("b")))


@pytest.mark.parametrize("thresholds", ["float", "quantized", "flint"])
@pytest.mark.parametrize(("engine", "seeds"), [("numba", range(20)), ("generated", range(3))])
def test_other_engines_give_the_same_bits_on_our_threads(engine, seeds, thresholds):
    for seed in seeds:
        forest = random_forest(seed, max_leaves=20)
        predictor = forest.compile(engine, thresholds, "stealing", n_jobs=2, force_threads=True)
        assert (predictor.plan.kernel, predictor.plan.thresholds) == (engine, thresholds)
        X = edge_rows(forest, 150, seed)
        assert_scores(predictor, X, forest, X)
        np.testing.assert_array_equal(predictor.predict(X), forest.predict(X))


@pytest.mark.parametrize("engine", ["c", "numba"])
@pytest.mark.parametrize(("n_outputs", "sum_dtype"), [(1, "float32"), (3, "float32"), (2, "float64")])
def test_a_margin_is_the_base_of_its_row(engine, n_outputs, sum_dtype, monkeypatch):
    monkeypatch.setattr("workbench.forest.predictor.inputs.BLOCK_CELLS", 100)
    forest = random_forest(3, n_trees=12, n_features=3, n_outputs=n_outputs, sum_dtype=sum_dtype)
    rng = np.random.default_rng(0)
    X, bases, which = (
        rng.integers(-2, 3, (1300, 3)),
        rng.normal(size=(3, n_outputs)),
        rng.integers(3, size=1300),
    )
    each = np.array([replace(forest, base=base.astype(sum_dtype)).predict_raw(X) for base in bases])
    predictor = forest.compile(engine, n_jobs=2, force_threads=True)
    got = predictor.predict_raw(X, base_margin=bases[which].squeeze())
    np.testing.assert_array_equal(got, each[which, np.arange(len(X))])
    for wrong in (bases[which][1:], bases[which] * np.nan, "high", 0.5):
        with pytest.raises(ValueError, match="base_margin"):
            predictor.predict(X, base_margin=wrong)


@pytest.mark.parametrize("sum_dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LINKS)
def test_links(name, sum_dtype):
    forest = random_forest(1, n_trees=5, n_outputs=3, sum_dtype=sum_dtype, link=Link(name, 2.0, 8.0))
    X = edge_rows(forest, 300)
    expected = LINKS[name](raw_scores(forest, X).astype(np.float64) / 4)
    np.testing.assert_allclose(forest.predict(X), expected, rtol=20 * np.finfo(sum_dtype).eps)
    np.testing.assert_array_equal(forest.predict(X[:1]), forest.predict(X)[:1])


@pytest.mark.parametrize("seed", range(4))
def test_arrays_of_any_dtype_order_and_stride(seed):
    forest = random_forest(seed, n_features=3)
    X = edge_rows(forest, 80)
    whole = np.random.default_rng(seed).integers(-3, 4, X.shape)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    views = [np.asfortranarray(X), X[::-2, ::-1], np.broadcast_to(X[3], (40, 3)), unaligned, X.astype(">f8")]
    others = [whole, whole > 0, whole.astype("i1"), whole.astype("f2"), X[:0], np.asfortranarray(X)[4:5]]
    for rows in views + others:
        assert_scores(forest, rows, forest, rows)
    assert_scores(forest, whole.tolist(), forest, whole)


@pytest.mark.parametrize("absent", ["zero", "missing"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dok_array])
def test_sparse_input_over_several_blocks(absent, kind, monkeypatch):
    monkeypatch.setattr("workbench.forest.predictor.inputs.BLOCK_CELLS", 100)
    forest = random_forest(2, n_features=7, n_trees=5, sparse_absent=absent)
    dense = sparse.random_array((1100, 7), density=0.4, random_state=0).toarray()
    dense[:, 2], dense[400:950], dense[:400, 5] = 0, 0, 0.5
    assert_scores(
        forest, kind(dense), forest, np.where(dense == 0, np.nan if absent == "missing" else 0, dense)
    )


def test_a_dict_is_one_row():
    forest = named_forest()
    for row, codes in [
        ({"b": 0.5, "town": "y", "a": -1, "extra": "text"}, [1, -1, 0.5]),
        ({"town": None, "a": None, "b": np.float32(2)}, [np.nan, np.nan, 2]),
        ({"Town": "z", "a": "0.25", "b": 1}, [2, 0.25, 1]),
    ]:
        assert_scores(forest, row, forest, [codes])
    with pytest.raises(ValueError, match="'b'"):
        forest.predict({"town": "x", "a": 1})
    with pytest.raises(ValueError, match="no names"):
        random_forest(0, n_features=1).predict({"a": 1.0})


def test_a_frame_of_several_blocks_warns_once(monkeypatch):
    monkeypatch.setattr("workbench.forest.predictor.inputs.BLOCK_CELLS", 100)
    forest, numbers = named_forest(), np.linspace(-2, 2, 1200)
    frame = pd.DataFrame({"b": numbers, "a": -numbers, "town": ["z", "new"] * 600})
    with pytest.warns(TableWarning, match="new") as caught:
        assert_scores(forest, frame, forest, np.c_[[2, np.nan] * 600, -numbers, numbers])
    assert len(caught) == 1


INPUTS = {
    "by column": np.asfortranarray,
    "integers": lambda X: X.astype("i2"),
    "masked": lambda X: np.ma.masked_array(X, X < 0),
    "records": lambda X: X.view([(f"x{j}", X.dtype) for j in range(X.shape[1])])[:, 0],
    "frame": pd.DataFrame,
    "arrow": lambda X: pa.table({f"x{j}": pa.array(column, mask=column < 0) for j, column in enumerate(X.T)}),
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
}


@pytest.mark.parametrize("kind", INPUTS)
def test_memory_does_not_grow_with_the_rows(kind, monkeypatch):
    monkeypatch.setattr("workbench.forest.predictor.inputs.BLOCK_CELLS", 20_000)
    forest = random_forest(0, n_features=10, n_outputs=1, n_codes=0, sparse_absent="zero")
    predictor, rows = (
        forest.compile(n_jobs=1),
        np.random.default_rng(0).integers(-2, 3, (100, 10)).astype("f4"),
    )
    expected = predictor.predict(np.where(rows < 0, np.nan, rows) if kind in ("masked", "arrow") else rows)
    extra = []
    for copies in (100, 500):
        X = INPUTS[kind](np.tile(rows, (copies, 1)))
        tracemalloc.start()
        out = predictor.predict(X)
        extra.append(tracemalloc.get_traced_memory()[1] - out.nbytes)
        tracemalloc.stop()
        np.testing.assert_array_equal(out, np.tile(expected, copies))
    assert extra[1] < extra[0] + 200_000


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e300, "too large")])
def test_refused_values_are_found_in_any_cell(value, word):
    forest = random_forest(0, n_features=7, max_leaves=1, dtype="float32")
    forest = replace(forest, rules=replace(forest.rules, allow_nan=False, allow_infinity=False))
    X = np.zeros((2000, 7))
    X[-1, -1] = value
    for rows in (X, X[-1:]):
        with pytest.raises(ValueError, match=word):
            forest.compile(n_jobs=2, force_threads=True).predict(rows)


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "gpu"},
        {"thresholds": "half"},
        {"threads": None},
        {"n_jobs": 0},
        {"n_jobs": 1.5},
        {"n_jobs": 1000},
        {"kernel": "sweep", "thresholds": "flint"},
        {"kernel": "walk", "engine": "numba"},
        {"layout": "ifelse"},
    ],
)
def test_a_choice_that_cannot_be_honoured_is_refused_by_name(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        random_forest(0).compile(**options)


def test_the_plan_says_what_runs_and_a_pickle_keeps_it():
    forest = random_forest(0, n_trees=100, max_leaves=16)
    plan = forest.compile(n_jobs=2).plan
    assert (plan.kernel_for(10_000), plan.thresholds) == ("sweep", "quantized")
    assert (plan.threads_for(10), plan.threads_for(100_000)) == (1, 2)
    predictor = forest.compile(thresholds="flint", threads="stealing", n_jobs=3)
    copy = pickle.loads(pickle.dumps(predictor))
    assert copy.plan == predictor.plan
    assert all(word in repr(copy) for word in ("walk", "flint", "3 stealing threads"))
    X = edge_rows(forest, 10)
    assert_scores(copy, X, forest, X)
