import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesadapt import read_column
from bayesadapt.cli.fit import fit

VALUES = [3.6, 1.8, 3.333, 2.0, -4.5]
POINTS = ["3.6", "1.8", "3.333", "2", "-4.5"]
COMMAS = [value.replace(".", ",") for value in POINTS]


def rows(pattern, values=POINTS):
    return "".join(pattern.format(i=i + 1, x=x) + "\n" for i, x in enumerate(values))


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write


FORMS = {
    "clean": "x\n" + rows("{x}"),
    "no header": rows("{x}"),
    "one line": " ".join(POINTS),
    "row counter": "rownames,x\n" + rows("{i},{x}"),
    "counter with no header": rows("{i},{x}"),
    "pandas index": ",x\n" + rows("{i},{x}"),
    "R row names": '"x"\n' + rows('"{i}" {x}'),
    "text column": "place,x\n" + rows('"a, b",{x}'),
    "semicolons": "id;x\n" + rows("{i};{x}", COMMAS),
    "decimal commas alone": "x\n" + rows("{x}", COMMAS),
    "quoted decimal commas": "id,x\n" + rows('{i},"{x}"', COMMAS),
    "tabs": "id\tx\n" + rows("{i}\t{x}"),
    "aligned": "  id     x\n" + rows("{i:4} {x:>6}"),
    "NumPy header": "# id x\n" + rows("{i} {x}"),
    "byte-order mark": "\ufeffx\n" + rows("{x}"),
    "Windows line ends": ("id,x\n" + rows("{i},{x}")).replace("\n", "\r\n"),
    "blank rows": "\nid,x\n\n" + rows("{i},{x}\n,\n"),
    "title": "Old Faithful, 1990\n\nid,x\n" + rows("{i},{x}"),
    "title over one column": "Eruption times\nx\n" + rows("{x}"),
    "footnote": "id,x\n" + rows("{i},{x}") + "Source: a survey\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(write, form):
    column = read_column(write(FORMS[form]))
    assert column.values.tolist() == VALUES
    assert column.missing == 0
    assert column.name == "x" or "x" not in FORMS[form]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rownames,a,b\n" + rows("{i},{x},{x}"), "--column with one of: a, b"),
        ("x\n1\n2\n3\n4\n", "row counter"),
        ("3,6\n1,8\n9,25\n", "one number or two"),
        ('x\n"1,234"\n"2,500"\n700\n', "line 2.*decimals or thousands"),
        ("id;x\n1;1.234\n2;2.500\n3;700\n", "decimals or thousands"),
        ("x\n<0.5\n1.5\n2.5\n3.5\n", "line 2: '<0.5'"),
        ("x\n1.5\n2.5\n3.5\ninf\n", "line 5: 'inf'"),
        ("id,x\n1,lost\n2,1.5\n3,2.5\n4,0.5\n", "line 2: 'lost'"),
        ("place,x\na,1.5\nb,2.5\nTotal,4\n", "line 4 looks like a summary"),
        ("place,x\na,1,5\nb,2\nc,7,25\n", "line 2 has more fields"),
        ("a,b\nc,d\n", "no column holds plain numbers"),
        ("", "empty"),
    ],
)
def test_doubt_gets_a_message(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_column(write(text))


def test_options_settle_doubt(write):
    assert read_column(write("3,6\n1,8\n9,25\n"), decimal=",").values.tolist() == [3.6, 1.8, 9.25]
    assert read_column(write("3,6\n1,8\n9,25\n"), "2", delimiter=",").values.tolist() == [6, 8, 25]
    assert read_column(write('x\n"1,234"\n700\n'), decimal=".").values.tolist() == [1234, 700]
    path = write("Höhe\n" + rows("{x}"), "cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        read_column(path)
    assert read_column(path, encoding="cp1252").name == "Höhe"


def test_a_wrong_column_is_explained(write):
    path = write("rownames,ozone,wind\n" + rows("{i},{x},{x}"))
    with pytest.raises(ValueError, match="Did you mean 'ozone'"):
        read_column(path, "ozon")
    with pytest.raises(ValueError, match="row counter; choose from: ozone, wind"):
        read_column(path, "rownames")


def test_excel(tmp_path):
    path, table = tmp_path / "book.xlsx", pd.DataFrame({"x": [*VALUES, None]})
    table.to_excel(path, startrow=2, startcol=1)
    assert read_column(path).values.tolist() == VALUES
    with pd.ExcelWriter(path) as book:
        table.to_excel(book, sheet_name="first")
        (2 * table).to_excel(book, sheet_name="second")
    with pytest.raises(ValueError, match="--sheet.*first, second"):
        read_column(path)
    column = read_column(path, sheet="second")
    assert (column.values.tolist(), column.missing) == ([2 * value for value in VALUES], 1)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=9),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
)
def test_what_pandas_writes_is_read_exactly(tmp_path_factory, values, marks):
    path, values = tmp_path_factory.mktemp("table") / "data.txt", [0.5, 0.25, *values]
    pd.DataFrame({"x": values}).to_csv(path, sep=marks[0], decimal=marks[1], index_label="row")
    assert read_column(path).values.tolist() == values


def test_the_command_drops_and_counts_missing_values(write, tmp_path):
    x = [f"{value:.3f}" for value in np.random.default_rng(0).exponential(size=200)]
    path = write("rownames,$cost_$\n" + rows("{i},{x}", ["", "NA", *x, ""]))
    result = CliRunner().invoke(fit, [str(path), "--support", "0", "inf", "--out", str(tmp_path)])
    assert result.exit_code == 0, result.exception
    assert "200 values; dropped 3 missing" in result.output
    table = pd.read_csv(tmp_path / "density.csv")
    assert list(table) == ["x", "density", "lower", "upper"]
    assert table.x.min() >= 0
    assert table.eval("lower <= density <= upper").all()
    assert np.trapezoid(table.density, table.x) == pytest.approx(1, abs=2e-3)
    assert (tmp_path / "density.png").read_bytes().startswith(b"\x89PNG")
