"""Each verb at its usual size and at ten times that: in rows, slices, visits, variables and posterior draws.

python -m benchmarks.scale
"""

import gc
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import causalzoo as cz
from benchmarks.long_data import EDGES, RULES, cohort

DO = {"PressorGiven_1": "Yes"}
QUIET: Any = {"progress": False}

Work = Callable[[], Any]


def records(model: cz.Model, rows: int) -> Any:
    table = cz.simulate(model, rows, seed=0).filter(regex="^(?!.*Doses)")
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.2)


def by_rows(rows: int) -> dict[str, Work]:
    model = cz.load("sepsis")
    table = records(model, rows)
    return {
        "simulate": lambda: cz.simulate(model, rows),
        "observe": lambda: cz.observe(model, given=table.iloc[:, :-1], **QUIET).probs,
        "counterfactual": lambda: cz.counterfactual(model, do=DO, given=table, **QUIET).probs,
        "fit": lambda: cz.fit(model, table, seed=0, **QUIET).draws,
    }


def by_slices(slices: int) -> dict[str, Work]:
    model = cz.load("sepsis", slices=slices)
    policy, table = model.policies["early_pressor"], records(model, 500)
    dead = cz.simulate(model, 100, seed=0).query("Mortality_28d == 'Deceased'").iloc[0]
    return {
        "load": lambda: cz.load("sepsis", slices=slices),
        "intervene": lambda: cz.intervene(model, do=policy).probs,
        "counterfactual": lambda: cz.counterfactual(model, do=policy, given=model.story.factual).probs,
        "compare, printed": lambda: repr(cz.compare(model)),
        "500 counterfactuals": lambda: cz.counterfactual(model, do=DO, given=table, **QUIET).probs,
        "fit to 500 rows": lambda: cz.fit(model, table, seed=0, **QUIET).draws,
        "optimize": lambda: cz.optimize(model).value,
        "attribute": lambda: cz.attribute(model, given=dead, **QUIET),
    }


def by_visits(visits: int) -> dict[str, Work]:
    """A diagram of 2,500 cases with two covariates that vary, and a policy that reads one of them."""
    table, policy = cohort(2500, visits), cz.every_slice("A_{t}", cz.Policy("L2_{t}", RULES[2]), visits)

    def fit() -> cz.Model:
        model = cz.from_edges(EDGES, table, id="id", time="t", absorbing={"Y": 1})
        return cz.fit(model, table, seed=0, **QUIET)

    def risk() -> tuple[Any, str]:
        answer = cz.intervene(fitted, f"Y_{visits - 1}", policy, seed=0, **QUIET)
        return answer.interval(), repr(answer)

    fitted = fit()
    return {
        "diagram and fit": fit,
        "a policy's risk and interval, printed": risk,
        "its curve and band, printed": lambda: repr(cz.over_time(fitted, "Y", policy, seed=0, **QUIET)),
    }


def by_variables(count: int) -> dict[str, Work]:
    tables = torch.tensor(np.random.default_rng(0).dirichlet([1, 1, 1], (count, 3, 3)))

    def ladder() -> None:
        values = [torch.tensor(0)] * 2
        for i in range(count):
            values.append(cz.categorical(f"X{i}", tables[i][values[-1], values[-2]]))

    def export_and_load() -> cz.Model:
        with tempfile.TemporaryDirectory() as folder:
            cz.export(model, Path(folder, "ladder.bif"))
            return cz.load(Path(folder, "ladder.bif"))

    model, last = cz.load(ladder), f"X{count - 1}"
    table = records(model, 1000)
    return {
        "load": lambda: cz.load(ladder),
        "export and load": export_and_load,
        "observe": lambda: cz.observe(model, "X0", {last: 0}).probs,
        "counterfactual": lambda: cz.counterfactual(model, last, {"X0": 1}, {last: 0}).probs,
        "counterfactual, sampled": lambda: cz.counterfactual(
            model, last, {"X0": 1}, {last: 0}, method="sample", samples=20_000
        ),
        "1,000 counterfactuals": lambda: cz.counterfactual(model, last, {"X0": 1}, table, **QUIET).probs,
        "fit to 1,000 rows": lambda: cz.fit(model, table, seed=0, draws=200, **QUIET).draws,
    }


def by_draws(draws: int) -> dict[str, Work]:
    model = cz.load("sepsis")
    table = records(model, 2000)
    fitted = cz.fit(model, table, seed=0, draws=draws, **QUIET)
    return {
        "draw": lambda: fitted.draws,
        "a policy's interval": lambda: cz.intervene(fitted, do=model.policies["early_pressor"]).interval(),
        "intervals of 100 counterfactuals": lambda: cz.counterfactual(
            fitted, do=DO, given=table[:100], **QUIET
        ).interval(),
    }


def seconds(work: Work) -> float:
    gc.collect()  # or one call pays for what the calls before it left
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    print("| grows in | work | usual | ten times | growth |\n| --- | --- | --- | --- | --- |")
    for what, works, usual in (
        ("rows", by_rows, 100_000),
        ("slices", by_slices, 12),
        ("visits", by_visits, 12),
        ("variables", by_variables, 100),
        ("draws", by_draws, 1000),
    ):
        for work in works(max(usual // 10, 2)).values():
            work()  # imports are not timed
        small, large = (
            {name: seconds(work) for name, work in works(size).items()} for size in (usual, 10 * usual)
        )
        for name in small:
            cells = f"{small[name]:.3f} s | {large[name]:.2f} s | {large[name] / small[name]:.0f}×"
            print(f"| {what}, from {usual:,} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
