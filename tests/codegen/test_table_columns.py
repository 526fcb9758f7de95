"""Each value is read from its own column, and only the columns that are meant are used."""

import datetime
import decimal
import json
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import derive
from derive.codegen.column_names import get_implicit_parameters
from derive.codegen.lowering.estimator import build_signature
from derive.data.columns import Request
from derive.data.selection import Selection

MEAN = "x ~ Normal(mu, 1)"
REGRESSION = "y ~ Normal(X*beta, 1); matrix X"
get_estimator = cache(derive.mle)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


def read_table(path, model=MEAN, **options):
    parsed = get_estimator(model).derivation.model
    request = Request(parameters=get_implicit_parameters(parsed), **options)
    return Selection(str(path), build_signature(parsed), request)


@pytest.mark.parametrize(
    "text",
    [
        "id  x   y\n1   10  100\n2       200\n3   30  300\n",
        "id    x     y\n 1   10   100\n 2        200\n 3   30\n",
        "id  x   y\n    10  100\n2       200\n3   30  300\n",
        "id  x   y\n1       100\n2   10  200\n3   30  300\n",
        "x   y\n10  100\n    200\n30\n",
        "site    x   y\nHarbor  10  100\nSite 2      200\nMill    30  300\n",
        "site      x   y\nNew York  10  100\nRome          200\nOslo      30  300\n",
        "id  x (cm)  y\n1   10      100\n2           200\n3   30      300\n",
        "      x    y\n0  10.0  100\n1   NaN  200\n2  30.0  300\n",
        "id x y\n1 10 100\n2 NA 200\n3 30 300\n",
        "id  x   y\n# one gap\n1   10  100\n\n2       200\n3   30  300\n",
    ],
)
def test_gap_in_aligned_table_is_an_empty_cell(path, text):
    path.write_text(text)
    selection = read_table(path)
    assert (selection.values["x"].tolist(), len(selection.left_out)) == ([10, 30], 1)


def test_gap_in_aligned_table_without_header(path):
    path.write_text("1  10  100\n2      200\n3  30  300\n")
    assert read_table(path, columns={"x": ["#2"]}).values["x"].tolist() == [10, 30]


@pytest.mark.parametrize(
    "text", ["id x y\n1 10 100\n2 200\n3 30 300\n", "x y\n1 234\n5000\n100 234\n"]
)
def test_short_row_in_unaligned_table_is_rejected(path, text):
    path.write_text(text)
    with pytest.raises(derive.DeriveError, match=r"row 3: .* alignment does not show"):
        read_table(path)


def test_small_numeric_keys_in_workbook_are_distinct(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["g", 1e-10, 2e-10, 0, 1, 1 + 1e-10, "01"])
        sheet.write_column(0, 1, ["x", 4, 9, 2, 7, 1, 8])
    keys = {key for (key,) in read_table(path, by=["g"]).keys}
    assert keys == {"1e-10", "2e-10", "0", "1", "1.0000000001", "01"}


CODES = pl.Series([1, 2, 1, 2])
NUMERIC_TYPES = [pl.Int8, pl.UInt64, pl.Int128, pl.Float16, pl.Float32, pl.Decimal(38, 2)]
TEMPORAL_TYPES = [pl.Date, pl.Time, pl.Duration("ns"), pl.Duration("ms"), pl.Datetime("ns", "UTC")]
TEXT_TYPES = [pl.Categorical, pl.Enum(["1", "2"]), pl.Binary]
KEYS = [
    *(CODES.cast(dtype) for dtype in NUMERIC_TYPES + TEMPORAL_TYPES),
    *(CODES.cast(pl.String).cast(dtype) for dtype in TEXT_TYPES),
    CODES == 2,
    pl.Series([b"\xfe", b"\xff"] * 2),
    pl.Series([-np.inf, np.inf] * 2),
    pl.Series([decimal.Decimal(f"1.{'0' * 20}{digit}") for digit in CODES]),
]


@pytest.mark.parametrize("keys", KEYS, ids=lambda keys: str(keys.dtype))
def test_every_scalar_type_is_a_key(path, keys):
    table = pl.DataFrame({"g": keys, "x": [1.0, 5, 3, 8]})
    table.write_parquet(path)
    assert read_table(path, by=["g"]).codes.tolist() == [0, 1, 0, 1]
    fit = get_estimator(MEAN).fit(table, by="g")
    assert [fit[key].params["mu"] for key in fit.groups] == [2, 6.5]


def test_nested_key_is_rejected(path):
    table = pl.DataFrame({"g": [[1], [2]], "x": [1, 2]})
    table.write_parquet(path)
    with pytest.raises(derive.DeriveError, match="type is List"):
        read_table(path, by=["g"])
    with pytest.raises(derive.DeriveError, match="type is List"):
        get_estimator(MEAN).fit(table, by="g")


def test_nanosecond_durations_are_timedelta_keys():
    days = np.array([1, 2], "timedelta64[D]").astype("timedelta64[ns]")
    groups = get_estimator(MEAN).fit([1, 2], by=days).groups
    assert groups == [datetime.timedelta(days=1), datetime.timedelta(days=2)]


FRAME = pd.DataFrame({"y": [1.0, 2, 4, 9], "t": [1.0, 2, 3, 5]}, index=[3, 9, 4, 1])


@pytest.mark.parametrize("heading", [None, "Unnamed: 0", "level_0", "__index_level_0__"])
@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_stored_index_is_not_a_regressor(path, file_format, heading):
    with path.open("wb") as file:
        (FRAME.to_csv if file_format == "csv" else FRAME.to_excel)(file, index_label=heading)
    assert read_table(path, REGRESSION).headings["X"] == ["t"]


def test_named_index_in_parquet_is_used_only_on_request(path):
    table = pl.DataFrame({"y": [1, 2], "t": [3, 4], "year": [2001, 2002]})
    table.write_parquet(path, metadata={"pandas": json.dumps({"index_columns": ["year"]})})
    assert read_table(path, REGRESSION).headings["X"] == ["t"]
    assert read_table(path, REGRESSION, columns={"X": ["year"]}).headings["X"] == ["year"]


@pytest.mark.parametrize("heading", ["index", "id", "patient_id"])
def test_possible_index_requires_explicit_columns(path, heading):
    FRAME.to_csv(path, index_label=heading)
    with pytest.raises(derive.DeriveError, match=r"(?s)may be a row index.*--column X=t"):
        read_table(path, REGRESSION)


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_default_pandas_header_is_not_data(path, file_format):
    frame = pd.DataFrame(FRAME.to_numpy())
    with path.open("wb") as file:
        (frame.to_csv if file_format == "csv" else frame.to_excel)(file)
    values = read_table(path, "X ~ MVNormal(mu, Sigma)").values["X"]
    assert values.tolist() == FRAME.to_numpy().tolist()


def test_stored_index_in_matrix_argument_is_rejected():
    frame = FRAME.reset_index(names="Unnamed: 0")
    with pytest.raises(derive.DeriveError, match="stored row index"):
        get_estimator(REGRESSION).fit(y=frame["y"], X=frame.drop(columns="y"))


@pytest.mark.parametrize("model", ["y ~ Normal(x, 1)", "y ~ Normal(a + b*x, v)"])
def test_column_named_like_parameter_is_rejected(path, model):
    table = {"y": [1, 2, 6], "x": [1, 2, 4]}
    pl.DataFrame(table).write_csv(path)
    message = r"(?s)has a column x.*write x_i.*estimate x"
    with pytest.raises(derive.DeriveError, match=message):
        read_table(path, model)
    for convert in (dict, pl.DataFrame, pd.DataFrame):
        with pytest.raises(derive.DeriveError, match=message):
            get_estimator(model).fit(convert(table))


def test_explicit_parameter_may_share_column_name(path):
    table = pl.DataFrame({"y": [1, 2, 6], "x": [1, 2, 4]})
    table.write_csv(path)
    declared = "y ~ Normal(x, 1); estimate x"
    assert read_table(path, declared).values["y"].tolist() == [1, 2, 6]
    assert get_estimator(declared).fit(table).params["x"] == 3
    with_prior = derive.map("y ~ Normal(x, 1); x ~ Normal(0, 1)")
    assert with_prior.fit(table).params["x"] == pytest.approx(9 / 4)


def test_selected_column_may_share_parameter_name(path):
    table = pl.DataFrame({"id": [1, 2], "mu": [1, 5]})
    table.write_csv(path)
    assert read_table(path, columns={"x": ["mu"]}).values["x"].tolist() == [1, 5]
    assert get_estimator(MEAN).fit(table, x="mu").params["mu"] == 3
