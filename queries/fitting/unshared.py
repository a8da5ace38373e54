"""In a program with no plate, a prior looks like a hidden variable of each case. The data tell which."""

from collections.abc import Mapping

import pyro

from causalzoo.inference.checking.leaning import leans_one_way
from causalzoo.inference.learning.cases import Cases
from causalzoo.scm.errors import ModelError
from causalzoo.scm.isolation import isolated
from causalzoo.scm.model import Model
from causalzoo.scm.sites import NOISE_PREFIX, Site


def possible_priors(source: Model, absent: list[str]) -> dict[str, str]:
    """The numbers among `absent` that come from a plain `pyro.sample` and read no other kind, by site."""
    if source.function is None or source.zoo_options is not None:
        return {}
    numbers = {
        name
        for name in absent
        if source.mechanisms[name].states is None and source.mechanisms[name].law.noise
    }
    if not (numbers := {name for name in numbers if numbers.issuperset(source.mechanisms[name].parents)}):
        return {}
    with isolated(0):
        nodes = pyro.poutine.trace(source.function).get_trace().nodes
    plain = (
        name for name, node in nodes.items() if node["type"] == "sample" and not isinstance(node["fn"], Site)
    )
    sites = {name for name in plain if not name.startswith(NOISE_PREFIX)}
    return {name: site for name in absent if name in numbers and (site := name.partition("[")[0]) in sites}


def remedy(sites: Mapping[str, str]) -> str:
    names = list(dict.fromkeys(sites.values()))
    return (
        f"With no plate, {', '.join(names)} is drawn afresh for each case. If it is one unknown that all "
        f"cases share, pass shared={names}."
    )


def refuse_unshared(model: Model, cases: Cases, sites: Mapping[str, str]) -> None:
    for name in (name for name in sites if leans_one_way(model, cases, name)):
        raise ModelError(
            f"The data contradict the law of {name}: the cases all point one way. {remedy(sites)}"
        )
