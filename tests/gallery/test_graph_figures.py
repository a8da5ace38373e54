import io
import itertools
import random
from types import SimpleNamespace

import matplotlib as mpl
import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from causalzoo.gallery.figures import style
from causalzoo.gallery.figures.graph import draw_graph, draw_twin
from causalzoo.scm.errors import ModelError, QueryError, UnknownNameError
from tests.diagrams import random_dag, sepsis_graph

DEATH = "Mortality_28d"
CHAIN = nx.DiGraph([("Z", "X"), ("X", "M"), ("M", "Y"), ("Z", "Y")])
ODD = nx.DiGraph([(r"$\frac$", "café <5"), ("very_long_" * 30, "café <5"), ("W" * 70, "_x"), ("a\nb", "_x")])


def labels(ax):
    return [text.get_text() for text in ax.texts if text.get_label() == "_label"]


def words(ax):
    return " ".join(text.get_text() for text in ax.texts)


def patches(ax, role):
    return [patch for patch in ax.patches if patch.get_label() == role]


def points_along(patch):
    along = np.linspace(0, 1, 25)
    points = np.concatenate([curve(along) for curve, _ in patch.get_path().iter_bezier()])
    return patch.get_transform().transform(points)


def within(inner, outer):
    return outer.contains(inner.x0, inner.y0) and outer.contains(inner.x1, inner.y1)


def check_geometry(ax):
    ax.figure.draw_without_rendering()
    boxes = [patch.get_window_extent() for patch in patches(ax, "_box")]
    texts = [text.get_window_extent() for text in ax.texts]
    names = [text.get_window_extent() for text in ax.texts if text.get_label() == "_label"]
    assert all(within(name, box) for name, box in zip(names, boxes, strict=True))
    assert all(within(extent, ax.bbox) for extent in boxes + texts)
    assert within(ax.bbox.padded(-0.01), ax.figure.bbox)
    for group in (boxes, texts):
        assert not any(a.overlaps(b) for a, b in itertools.combinations(group, 2))
    for edge in patches(ax, "_edge"):
        points = points_along(edge)
        assert ((points > ax.bbox.min) & (points < ax.bbox.max)).all()
        inner = np.array([box.padded(-0.5).get_points() for box in boxes])
        assert not ((points[:, None] > inner[:, 0]) & (points[:, None] < inner[:, 1])).all(axis=2).any()


def random_dynamic_graph(rng):
    """Slices with lags of one and two, a missing variable, and static variables on both sides."""
    graph = sepsis_graph(rng.choice([2, 4, 9]))
    graph.remove_node(rng.choice(["FluidDoses_0", "Severity_1", "PressorGiven_0"]))
    timed = [name for name in graph if name[-1].isdigit()]
    for _ in range(5):
        first, second = sorted(rng.sample(range(len(timed)), 2))
        graph.add_edge(timed[first], timed[second])
    graph.add_edges_from([("Age", "Comorbidities"), ("Age", rng.choice(timed)), ("Site", rng.choice(timed))])
    graph.add_edges_from([(rng.choice(timed), "Cost"), (DEATH, "Cost"), (rng.choice(timed), "Note")])
    return graph


@pytest.mark.parametrize("seed", range(12))
def test_nothing_overlaps_in_random_figures(seed):
    rng = random.Random(seed)
    graph = random_dynamic_graph(rng) if seed % 2 else random_dag(rng, 16, 0.2)
    seen, fixed, target = rng.sample(list(graph), 3)
    question = {"evidence": {seen: "a long state"}, "cut": {fixed: 1.5}, "targets": target}
    check_geometry(draw_graph(graph, noise=seed % 3 == 0, **question))
    check_geometry(draw_twin(graph, **question))


def test_every_variable_and_edge_is_drawn():
    graph = sepsis_graph(3)
    ax = draw_graph(SimpleNamespace(graph=nx.freeze(graph)))
    check_geometry(ax)
    assert sorted(labels(ax)) == sorted(graph)
    assert len(patches(ax, "_edge")) == graph.number_of_edges()
    at = {text.get_text(): text.get_position() for text in ax.texts}
    assert at["Severity_1"][0] == at["PressorDoses_1"][0] == at["t = 1"][0] < at["Severity_2"][0]
    assert at["Severity_0"][1] == pytest.approx(at["Severity_2"][1])


def test_a_tree_is_drawn_without_crossings():
    edges = list(nx.balanced_tree(2, 4, nx.DiGraph).edges)
    random.Random(0).shuffle(edges)
    at = {text.get_text(): text.get_position() for text in draw_graph(nx.DiGraph(edges)).texts}
    for (a, b), (c, d) in itertools.combinations([(at[str(a)], at[str(b)]) for a, b in edges], 2):
        assert a[0] != c[0] or (a[1] - c[1]) * (b[1] - d[1]) >= 0


def test_a_deep_graph_runs_downwards_to_fit_a_page():
    graph = nx.path_graph([f"Variable{number}" for number in range(14)], nx.DiGraph)
    graph.add_edges_from([("Variable0", "Variable9"), ("Other", "Variable3")])
    for ax in (draw_graph(graph), draw_twin(graph, cut="Variable12")):
        check_geometry(ax)
        assert ax.figure.get_figwidth() < 7
        down = {text.get_text(): text.get_position()[1] for text in ax.texts}
        assert all(down[cause] < down[effect] for cause, effect in graph.edges)


def test_a_long_horizon_keeps_its_ends_and_the_marked_slice():
    ax = draw_graph(sepsis_graph(48), cut={"PressorGiven_20": "Yes"}, targets=DEATH)
    check_geometry(ax)
    assert {"Severity_0", "PressorGiven_20\n:= Yes", "Severity_47", DEATH} <= set(labels(ax))
    assert "Slices 2 to 19 and 21 to 46 are folded" in words(ax)


def test_time_is_recognised_when_each_step_reads_the_whole_past():
    graph = nx.DiGraph((f"Action_{a}", f"Action_{b}") for a, b in itertools.combinations(range(30), 2))
    ax = draw_graph(graph)
    check_geometry(ax)
    assert "Slices 2 to 28 are folded" in words(ax)


def test_repeated_readings_are_folded():
    readings = [f"Reading_{number}" for number in range(40)]
    graph = nx.DiGraph([*(("Level", name) for name in readings), *((name, "Shift") for name in readings)])
    ax = draw_twin(graph, evidence="Reading_7", cut="Level")
    check_geometry(ax)
    assert {"Reading_0", "Reading_7", "Reading_39′", "Shift′"} <= set(labels(ax))
    assert "37 more like Reading_0" in words(ax)


def test_a_large_graph_is_cut_down_and_says_so():
    graph = random_dag(random.Random(0), 1000, 0.004)
    ax = draw_graph(graph, cut="V10", targets="V900")
    check_geometry(ax)
    assert {"V10", "V900"} <= set(labels(ax))
    assert f"Showing {len(labels(ax))} of 1,000 variables" in words(ax)
    assert "not shown: 174" in words(draw_graph(graph, evidence=list(graph)[:200]))


def test_twin_worlds_copy_only_descendants():
    graph = CHAIN.copy()
    graph.nodes["M"]["noise"] = False
    ax = draw_twin(graph, evidence={"X": 0, "Y": [1, 2]}, cut={"X": 1}, targets="Y")
    assert set(labels(ax)) == {"Z", "X\n= 0", "M", "Y\n∈ {1, 2}", "X′\n:= 1", "M′", "Y′", "U_Y"}


def test_a_policy_keeps_the_edges_that_it_reads():
    def severed(value):
        return sum(
            edge.get_linestyle() != "-" for edge in patches(draw_graph(CHAIN, cut={"Y": value}), "_edge")
        )

    assert [severed(value) for value in (1, SimpleNamespace(reads=["Z"]), SimpleNamespace(reads=["Y"]))] == [
        2,
        1,
        0,
    ]


def test_a_given_axes_shrinks_the_figure_also_when_resized_later():
    figure = Figure(figsize=(14, 6), layout="constrained")
    left, right = figure.subplots(1, 2)
    assert draw_graph(sepsis_graph(3), cut="Severity_1", ax=left) is left
    draw_twin(CHAIN, cut="X", ax=right)
    for size in ((14, 6), (9, 3)):
        figure.set_size_inches(size)
        check_geometry(left)
        check_geometry(right)
    assert not pyplot.get_fignums()


def test_text_stays_text_and_the_settings_stay_as_they_were():
    pyplot.close(pyplot.figure())
    before = dict(mpl.rcParams)
    ax = draw_graph(ODD, evidence={"_x": r"$\nonsense$"})
    check_geometry(ax)
    assert r"$\frac$" in labels(ax)
    with style.chart(None, (4, 3), "") as (other, keys):
        (keys[r"_$\frac$"],) = other.plot([1, 2])
    other.figure.savefig(io.BytesIO(), format="svg")
    assert other.get_legend().get_texts()[0].get_text() == r"_$\frac$"
    assert dict(mpl.rcParams) == before


def test_bad_questions_leave_no_figure():
    with pytest.raises(UnknownNameError, match="Did you mean 'X'"):
        draw_graph(CHAIN, cut="x")
    with pytest.raises(QueryError, match="need an intervention"):
        draw_twin(CHAIN, cut=())
    with pytest.raises(ModelError, match="no variables"):
        draw_graph(nx.DiGraph())
    assert not pyplot.get_fignums()
