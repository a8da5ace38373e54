"""Tables and networks as other programs save them."""

import itertools
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import causalzoo as cz
from causalzoo.cli import main
from causalzoo.formats import delimited
from causalzoo.formats.columns import encode_numbers, encode_states
from causalzoo.formats.fits import read_fit, write_fit
from causalzoo.formats.follow_up import FollowUp
from causalzoo.formats.kinds import infer_states
from causalzoo.formats.long import Panel
from causalzoo.formats.networks import read_network

NAMES = ["Size", "Dose"]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def cells(frame, name):
    return [None if pd.isna(cell) else cell for cell in frame[name]]


def kinds(frame):
    return infer_states(dict(frame.items()), (), False)


@pytest.mark.parametrize("expected", [NAMES, ()])
@pytest.mark.parametrize(
    "text",
    [
        '"Size" "Dose"\n"1" "Small one" 5\n"2" "Large" NA\n"3" "Large" 7\n',
        '"Size","Dose"\n"4","Small one",5\n"8","Large",\n"9","Large",7\n',
        '"Size";"Dose"\n"Ann Lee";"Small one";5\n"Bo";"Large";NA\n"Cy";"Large";7\n',
        '"Size" "Dose"\n"Small one" 5\n"Large" NA\n"Large" 7\n',
        "Size\tDose\n1\tSmall one\t5\n2\tLarge\t\n3\tLarge\t7\n",
    ],
)
def test_write_table_is_read(saved, text, expected):
    frame = cz.read_table(saved(text), expected)
    assert cells(frame, "Size") == ["Small one", "Large", "Large"] and cells(frame, "Dose") == [
        "5",
        None,
        "7",
    ]


def test_row_names_beside_an_empty_last_column_shift_nothing(saved):
    frame = cz.read_table(saved('"Size","Dose"\n"1",0,\n"2",1,\n'), NAMES)
    assert cells(frame, "Size") == ["0", "1"] and cells(frame, "Dose") == [None, None]
    with pytest.raises(cz.DataError, match="row name or the last separator"):
        cz.read_table(saved("Size,Dose\n1,0,\n2,1,\n"), NAMES)


@pytest.mark.parametrize("text", ["id,Dose\n1,61,3\n2,70,2\n", "Size Dose Age\nSmall 5 60\nLarge 61\n"])
def test_a_cell_too_many_or_too_few_is_not_guessed_at(saved, text):
    with pytest.raises(cz.DataError, match="line"):
        cz.read_table(saved(text), NAMES)


def test_a_bare_na_is_blank_only_where_words_are_quoted(saved, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 40)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 7)
    rows = '"EU",1\nNA,2\n"NA",3\n"a,NA,\nNA\nb",4\n'
    frame = cz.read_table(saved('"Size","Dose"\n' + rows * 5), NAMES)
    assert cells(frame, "Size") == ["EU", None, "NA", "a,NA,\nNA\nb"] * 5
    assert kinds(cz.read_table(saved('"Size","Dose"\nEU,1\nNA,2\nAS,3\n')))["Size"] == ("AS", "EU", "NA")


@pytest.mark.parametrize("form", ["${:,.2f}", "{:.2f} y", "{:.2f}kg/m2", "€ {:.2f}", "{:.2f} °C"])
def test_a_shared_unit_is_dropped(saved, form):
    values = np.arange(12) * 310.25
    text = pd.DataFrame({"Dose": [*map(form.format, values), "NA"]}).to_csv(index=False)
    frame = cz.read_table(saved(text), NAMES)
    assert kinds(frame) == {"Dose": None}
    np.testing.assert_array_equal(encode_numbers(frame["Dose"], "Dose"), [*values, np.nan])


@pytest.mark.parametrize("forms", [["{} kg", "{} lb"], ["{}%"], ["${}", "£{}"]])
def test_amounts_that_cannot_be_read_never_become_states(forms):
    column = [form.format(n) for n, form in zip(range(20), itertools.cycle(forms))]
    with pytest.raises(cz.DataError, match="not a plain number"):
        kinds(pd.DataFrame({"Dose": column}))


@pytest.mark.parametrize("slip", ["(4.5)", "4.5-", "#DIV/0!", "mg"])
def test_a_slip_among_a_few_measurements_makes_no_states(saved, slip):
    with pytest.raises(cz.DataError, match="Line 6"):
        kinds(cz.read_table(saved(f"Dose\n1.5\n2.25\n3\n7\n{slip}\n")))


def test_a_cohort_takes_an_encoding(saved):
    model, table = cz.load(saved(CAFE, "a.bif")), saved("Lieu\ncafé\nthé\n", encoding="cp1252")
    assert cz.observe(model, "Lieu", table, encoding="cp1252").probs["café"].tolist() == [1, 0]


def test_columns_and_nodes_may_be_named_by_numbers():
    data = pd.DataFrame([[0, 0], [0, 1], [1, 1], [1, 1]] * 50)
    fitted = cz.fit(cz.from_edges([(0, 1)], data), data, seed=0, progress=False)
    for name in (int, str):
        assert cz.intervene(fitted, name(1), {name(0): 0}).probs[1] == pytest.approx(0.5, abs=0.03)
        assert cz.observe(fitted, name(0), {name(1): 0}).probs[0] > 0.9
        assert cz.average_effect(fitted, name(0), name(1)).value == pytest.approx(0.5, abs=0.03)
        assert cz.compare(fitted, name(1), {name(0): 1}).effect.value == pytest.approx(0.5, abs=0.03)


def test_a_few_amounts_and_numbered_names_stay_states(saved):
    frame = pd.DataFrame({"Dose": ["10 mg", "20 mg"] * 6, "Size": [f"Ward {n}" for n in range(12)]})
    found = kinds(cz.read_table(saved(frame.to_csv(index=False))))
    assert found["Dose"] == ("10 mg", "20 mg") and len(found["Size"]) == 12


def test_the_blanks_of_spss_and_stata(saved):
    frame = cz.read_table(saved("Size,Dose\nSmall,#NULL!\n#NULL!,.a\nLarge,2.5\n.b,3\n"), NAMES)
    assert kinds(frame) == {"Size": ("Large", "Small"), "Dose": None}
    assert encode_states(frame["Size"], "Size", ["Small", "Large"]).tolist() == [0, -1, 1, -1]
    np.testing.assert_array_equal(encode_numbers(frame["Dose"], "Dose"), [np.nan, np.nan, 2.5, 3])


def test_an_arrow_categorical_keeps_its_order(tmp_path):
    order = ["low", "mid", "high"]
    pd.DataFrame({"Size": pd.Categorical(["high", None, "low", "mid"], order, True)}).to_parquet(
        tmp_path / "a.pq"
    )
    frame = pd.read_parquet(tmp_path / "a.pq", dtype_backend="pyarrow")
    assert kinds(frame) == {"Size": tuple(order)}
    assert encode_states(frame["Size"], "Size", order).tolist() == [2, -1, 0, 1]


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.zsav"])
def test_value_labels_and_missing_codes(tmp_path, name):
    stata = name == "a.dta"
    refused = "a" if stata else 99
    frame = pd.DataFrame(
        {"Size": [2, 1, refused, 2], "Age": [30, 90, 41, refused], "Note": ["é", "", "b", "c"]}
    )
    labels = {"Size": {1: "Small", 2: "Large", 3: "Huge", refused: "Refused"}, "Age": {90: "90 or over"}}
    missing = {"missing_user_values" if stata else "missing_ranges": {"Size": [refused], "Age": [refused]}}
    write = pyreadstat.write_dta if stata else pyreadstat.write_sav
    write(frame, tmp_path / name, variable_value_labels=labels, **missing)
    read = cz.read_table(tmp_path / name)
    assert kinds(read) == {"Size": ("Small", "Large"), "Age": None, "Note": ("b", "c", "é")}
    assert cells(read, "Age") == [30, 90, 41, None]
    for states in (["Small", "Large"], [1, 2]):
        assert encode_states(read["Size"], "Size", states).tolist() == [1, 0, -1, 1]
    np.testing.assert_array_equal(encode_numbers(read["Size"], "Size"), [2, 1, np.nan, 2])


def test_a_sas_transport_file_and_a_damaged_one(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"Dose": [1.5, np.nan], "Size": ["a", "b"]}), tmp_path / "a.xpt")
    assert cells(cz.read_table(tmp_path / "a.xpt"), "Dose") == [1.5, None]
    (tmp_path / "a.sas7bdat").write_bytes(b"not SAS" * 100)
    with pytest.raises(cz.DataError, match="cannot be read as a SAS file"):
        cz.read_table(tmp_path / "a.sas7bdat")


CAFE = "variable Lieu { type discrete [ 2 ] { café, thé }; }\nprobability ( Lieu ) { table 0.3, 0.7; }"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_stated_and_never_guessed(saved, capsys, tmp_path, encoding):
    network, table = saved(CAFE, "a.bif", encoding), saved("Lieu\ncafé\ncafé\nthé\n", encoding=encoding)
    for read in (lambda: cz.load(network), lambda: cz.read_table(table)):
        with pytest.raises(cz.DataError, match="encoding="):
            read()
    model = cz.load(network, encoding=encoding)
    assert cz.observe(cz.fit(model, table, encoding=encoding), "Lieu").probs["café"] > 0.5
    command = ["fit", str(saved(CAFE, "b.bif")), str(table), "-o", str(tmp_path / "fit.nc")]
    assert main(command) == 2 and "--encoding" in capsys.readouterr().err
    assert main([*command, "--encoding", encoding]) == 0
    assert main(["observe", str(network), "Lieu", "--encoding", encoding]) == 0
    with pytest.raises(cz.DataError, match="no encoding 'base64'"):
        cz.read_table(table, encoding="base64")


def xdsl(*nodes):
    return f"<smile><nodes>{''.join(nodes)}</nodes></smile>"


def node(kind, name, states="", parents="", **parts):
    inner = "".join(f'<state id="{state}"/>' for state in states.split()) + f"<parents>{parents}</parents>"
    inner += "".join(f"<{tag}>{text}</{tag}>" for tag, text in parts.items())
    return f'<{kind} id="{name}">{inner}</{kind}>'


def test_rounded_rows_are_scaled_and_wrong_ones_refused(saved):
    def load(row):
        return cz.load(saved(xdsl(node("cpt", "A", "x y z", probabilities=row)), "a.xdsl"))

    assert cz.observe(load("0.333 0.333 0.333"), "A").probs.tolist() == pytest.approx([1 / 3] * 3)
    for row in ("0.333 0.333 0.3", "0.3 0.3 0.3"):
        with pytest.raises(cz.ModelError, match="sum to 1"):
            load(row)


def test_xml_after_spaces_and_names_with_spaces_in_net(saved):
    text = '<?xml version="1.0"?>' + xdsl(node("cpt", "A", "x y", probabilities="0.2 0.8"))
    assert read_network(saved(" \n" * 200 + text, "a.xml"))[0].probs.tolist() == [0.2, 0.8]
    nodes = "".join(
        f'node {name} \n{{ states = ("no" "yes"); }}\n' for name in ("M. Work", "P. Work", "Smoking")
    )
    potentials = """potential ( Smoking ) { data = ( 0.5 0.5 ); }
        potential ( P. Work ) { data = ( 0.5 0.5 ); }
        potential ( M. Work | Smoking P. Work ) { data = (((0.1 0.9)(0.2 0.8))((0.3 0.7)(0.4 0.6))); }"""
    table = read_network(saved(f"net {{ }}\n{nodes}{potentials}", "a.net"))[0]
    assert (table.name, table.parents, table.probs[1, 0, 0]) == ("M. Work", ("Smoking", "P. Work"), 0.3)


def test_a_noisy_max_is_the_strongest_of_independent_proposals(saved):
    first = {2: [0.5, 0.3, 0.2], 0: [0.1, 0.3, 0.6], 1: [0, 0, 1]}
    second, leak = {1: [0.2, 0.7, 0.1], 0: [0, 0, 1]}, [0.01, 0.04, 0.95]
    parameters = " ".join(map(str, np.ravel([*first.values(), *second.values(), leak])))
    text = xdsl(
        node("cpt", "A", "a b c", probabilities="0.2 0.3 0.5"),
        node("cpt", "B", "a b", probabilities="0.5 0.5"),
        node("noisymax", "C", "high low none", "A B", strengths="2 0 1 1 0", parameters=parameters),
    )
    wanted = np.zeros((3, 2, 3))
    for a, b, i, j, k in np.ndindex(3, 2, 3, 3, 3):
        wanted[a, b, min(i, j, k)] += first[a][i] * second[b][j] * leak[k]
    np.testing.assert_allclose(read_network(saved(text, "a.xdsl"))[2].probs, wanted, atol=1e-15)


def test_the_oil_wildcatter_in_xdsl_is_worth_22_5(saved):
    """Raiffa's problem. The test's decision has no arc to the drilling, which GeNIe remembers."""
    text = xdsl(
        node("decision", "Test", "yes no"),
        node("cpt", "Oil", "dry wet soaking", probabilities="0.5 0.3 0.2"),
        node(
            "cpt",
            "Seen",
            "no open closed",
            "Test Oil",
            probabilities=".6 .3 .1 .3 .4 .3 .1 .4 .5" + " 1 0 0" * 3,
        ),
        node("decision", "Drill", "yes no", "Seen"),
        node("utility", "Cost", "", "Test", utilities="5 0"),
        node("utility", "Gain", "", "Drill Oil", utilities="-70 50 200 0 0 0"),
        node("mau", "Total", "", "Cost Gain", weights="-2 1"),
    )
    model = cz.load(saved(text, "oil.xdsl"))
    assert set(model.story.decisions["Drill"]) == {"Test", "Seen"}
    assert cz.optimize(model).value == pytest.approx(22.5)


def test_an_influence_diagram_in_xmlbif_is_solved(saved, capsys):
    variables = [("nature", "Rain", "no yes"), ("decision", "Take", "no yes"), ("utility", "Joy", "0")]
    text = "".join(
        f'<VARIABLE TYPE="{kind}"><NAME>{name}</NAME>'
        f"<OUTCOME>{states.replace(' ', '</OUTCOME><OUTCOME>')}</OUTCOME>"
        "</VARIABLE>"
        for kind, name, states in variables
    )
    text += "<DEFINITION><FOR>Rain</FOR><TABLE>0.7 0.3</TABLE></DEFINITION><DEFINITION><FOR>Joy</FOR>"
    text += "<GIVEN>Rain</GIVEN><GIVEN>Take</GIVEN><TABLE>100 20 -10 70</TABLE></DEFINITION>"
    sees = "<DEFINITION><FOR>Take</FOR><GIVEN>Rain</GIVEN></DEFINITION>"
    for more, value in (("", 67), (sees, 91)):
        path = saved(f"<BIF><NETWORK>{text}{more}</NETWORK></BIF>", "a.bifxml")
        assert cz.optimize(cz.load(path)).value == pytest.approx(value)
    assert main(["optimize", str(path)]) == 0 and "91" in capsys.readouterr().out


def test_pgmpy_dynamic_and_linear_gaussian_networks():
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DynamicBayesianNetwork, LinearGaussianBayesianNetwork

    move, sense = np.array([[0.9, 0.1], [0.4, 0.6]]), np.array([[0.8, 0.2], [0.3, 0.7]])
    chain = DynamicBayesianNetwork([(("Z", 0), ("Z", 1)), (("Z", 0), ("Y", 0))])
    chain.add_cpds(
        TabularCPD(("Z", 0), 2, [[0.2], [0.8]]),
        TabularCPD(("Z", 1), 2, move.T, [("Z", 0)], [2]),
        TabularCPD(("Y", 0), 2, sense.T, [("Z", 0)], [2]),
    )
    wanted = [0.2, 0.8] @ np.linalg.matrix_power(move, 4) @ sense
    assert cz.observe(cz.load(chain, slices=5), "Y_4").probs.tolist() == pytest.approx(wanted)
    lines = LinearGaussianBayesianNetwork([("X", "Y")])
    lines.add_cpds(LinearGaussianCPD("Y", [1, 2], 3, ["X"]), LinearGaussianCPD("X", [0.5], 2))
    answer = cz.observe(cz.from_pgmpy(lines), "Y", seed=0)
    assert (answer.mean, answer.sd) == pytest.approx((2, 5), abs=0.05)


def test_a_full_disk_is_an_error_and_leaves_the_old_fit(tmp_path):
    write_fit(tmp_path / "a.nc", {"old": 1}, {}, {})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(cz.DataError, match="Cannot write"):
            write_fit(tmp_path / "a.nc", {}, {"counts": {"x": np.ones(10_000)}}, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_fit(tmp_path / "a.nc")[0] == {"old": 1} and len(list(tmp_path.iterdir())) == 1


def test_a_clone_without_symbolic_links_imports(tmp_path):
    (tmp_path / "causalzoo").mkdir()
    shutil.copy(Path(cz.__file__), tmp_path / "causalzoo")
    shutil.copy(Path(cz.__file__).with_suffix(".pyi"), tmp_path / "causalzoo")
    (tmp_path / "causalzoo/queries").write_text("../queries")
    (tmp_path / "queries").mkdir()
    (tmp_path / "queries/__init__.py").touch()
    program = "import causalzoo.queries as q; print(q.__file__)"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith(str(tmp_path / "queries")), done.stderr


def test_dates_give_the_same_times_as_text_and_as_timestamps():
    texts = pd.Series(["2024-03-01", "2024-03-08 06:30:07"] * 2, name="day")
    ids = pd.Series([1, 1, 2, 2], name="id")
    for times in (texts, pd.to_datetime(texts, format="ISO8601")):
        assert Panel(ids, times).times.tolist() == [1709251200, 1709251200 + 7 * 86400 + 23407]
        with pytest.raises(cz.DataError, match="holds dates"):
            FollowUp(times, [])
    assert Panel(None, pd.Series(["2024-03", "2024-02"])).slice.tolist() == [1, 0]


def test_the_last_cell_of_a_long_column_of_numbers_still_counts(saved):
    start = "Dose,Size\n" + "".join(f"{n + 1},{'ab'[n % 2]}\n" for n in range(1200))
    assert kinds(cz.read_table(saved(start + "NA,NA\n"))) == {"Dose": None, "Size": ("a", "b")}
    for last, words in (("02139,a\n", "different labels"), ("high,a\n", "Line 1202")):
        with pytest.raises(cz.DataError, match=words):
            kinds(cz.read_table(saved(start + last)))
