"""The outcome of those who happened to follow a policy, standardised over some covariates or none.

If the covariates make strata that all have followers, each counts with its followers' mean. Otherwise the
followers' mean is learned as a function of the covariates, and of any treatment that following leaves open.
"""

from collections.abc import Sequence

import numpy as np

from causalzoo.inference.estimators.nuisance import Inputs, Learned, learn
from causalzoo.inference.estimators.records import Arm, NoEstimate, Records
from causalzoo.inference.learning.cases import filled
from causalzoo.inference.learning.units import Units
from causalzoo.inference.numerics.seeds import generator
from causalzoo.inference.worlds import World
from causalzoo.scm.model import Variable

DRAWS = 2000  # shifts of the units, for an interval that rests on a regression
_COPIES = 8  # of each row, over which a policy's chances are spread


def adjusted(
    records: Records,
    outcome: np.ndarray,
    limits: tuple[float, float] | None,
    used: np.ndarray,
    worlds: Sequence[World],
    covariates: Sequence[str],
) -> list[Arm]:
    """`outcome` is finite in every row, and only the rows in `used` count."""
    weights, arms, fits = records.weights * used, [], dict[bytes, Learned]()
    if not weights @ records.population > 0:
        raise NoEstimate("no row has all the cells that it needs")
    shares = weights * records.population / (weights @ records.population)
    for world in worlds:
        doses = [name for name in records.treatments if name in world.settings and not records.size(name)]
        follows = _following(records, weights, world, []) * used
        if not follows.any():
            raise NoEstimate("no case with the cells that it needs followed the policy")
        if not doses and all(map(records.size, covariates)):
            strata = records.cells(covariates)
            if not _without_followers(strata, shares, follows):
                follows = _following(records, weights, world, covariates) * used
                arms.append(_stratified(records.units, outcome, shares, follows, strata))
                continue
        rows, settings = follows > 0, _open_settings(records, world)
        inputs = Inputs.of(records, [*covariates, *settings], used)
        if (key := rows.tobytes() + repr([*settings]).encode()) not in fits:
            fits[key] = learn(
                inputs, outcome, rows, records.units, limits, treatments=[*settings], whole=True
            )
        copies = max(map(len, settings.values()), default=1)
        columns = {
            n: np.broadcast_to(own, (copies, len(rows))).ravel()
            for n, own in (inputs.columns | settings).items()
        }
        means = fits[key].mean(columns, copies * len(rows)).reshape(copies, -1).mean(0)
        shifts, value = records.units.shifts(DRAWS, student=False), float(shares @ means)
        moves = fits[key].moves(columns, np.tile(shares / copies, copies), shifts, records.units.seed)
        # A state that no follower has lies outside what the regression can speak for.
        beyond = max(
            (_without_followers(records.cells([n]), shares, follows) for n in covariates), default=0.0
        )
        influence = (means - value) * shares / records.weights
        arms.append(Arm(value, influence, effective_size(records.units, follows), beyond, moves))
    return arms


def _open_settings(records: Records, world: World) -> dict[str, np.ndarray]:
    """As (copies, rows), the treatments that following does not fix: numbers, and those left to chance."""
    found = {}
    for name in (name for name in records.treatments if name in world.settings):
        wanted = records.under(world.settings[name], name)[None]
        if records.size(name):
            if np.isin(wanted, (0, 1)).all():
                continue
            random, rows = generator(records.units.seed, name), len(records.weights)
            levels = random.permuted((np.arange(_COPIES)[:, None] + random.random(rows)) / _COPIES, axis=0)
            wanted = (levels[..., None] >= wanted.cumsum(-1)[..., :-1]).sum(-1)
        found[name] = np.where(records.is_moot(name), filled(records.columns[name]), wanted)
    return found


def effective_size(units: Units, factors: np.ndarray) -> float:
    """Kish's, of the cases under some further weights. A count stands for so many cases."""
    squares = units.weights**2 if units.survey else units.weights
    return float((units.weights @ factors) ** 2 / (squares @ factors**2))


def _without_followers(strata: np.ndarray, shares: np.ndarray, follows: np.ndarray) -> float:
    return float(shares @ (np.bincount(strata, follows)[strata] == 0))


def _following(records: Records, weights: np.ndarray, world: World, within: Sequence[str]) -> np.ndarray:
    """1 for a row that did as the policy says, and 0 for another.

    Where the policy leaves a choice to chance, rows are reweighted to make that choice as often as it does.
    """
    follows, earlier = np.ones(len(weights)), list(within)
    for name in records.treatments:
        setting = world.settings.get(name)
        if setting is None or not records.size(name):
            continue
        chance = records.of_recorded(name, records.under(setting, name))
        if ((chance > 0) & (chance < 1)).any():
            assert isinstance(setting, Variable)
            reads, counted = [*earlier, *setting.parents], weights * follows * ~records.is_moot(name)
            alike, same = records.cells(reads), records.cells([*reads, name])
            often = np.bincount(same, counted)[same]
            ratio = np.bincount(alike, counted)[alike] / np.where(often > 0, often, np.inf)
            chance = np.where(records.is_moot(name), 1.0, chance * ratio)
            earlier.append(name)
        follows = follows * chance
    return follows


def _stratified(
    units: Units, outcome: np.ndarray, shares: np.ndarray, follows: np.ndarray, strata: np.ndarray
) -> Arm:
    """The estimate is linear in the outcomes, and `pull` is its coefficient on each case's."""
    mass = np.bincount(strata, units.weights * follows)[strata]
    own = follows / np.where(mass > 0, mass, np.inf)
    means, pull = (
        np.bincount(strata, units.weights * own * outcome)[strata],
        np.bincount(strata, shares)[strata] * own,
    )
    value, leverage = float(shares @ means), own * (units.weights if units.survey else 1)
    # A stratum's only follower shows no spread about its own mean, so it gets that of all cases.
    spread = np.sqrt(shares @ (outcome - value) ** 2)
    residuals = np.where(
        leverage > 0.999, spread, (outcome - means) / np.sqrt(np.maximum(1 - leverage, 1e-3))
    )
    return Arm(
        value, pull * residuals + (means - value) * shares / units.weights, effective_size(units, pull)
    )
