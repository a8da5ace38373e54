"""What `attribute` returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from causalzoo.progress import watched
from causalzoo.queries.answers import Answer
from causalzoo.queries.attribution.repairs import Repair
from causalzoo.queries.text.attribution import attribution_notes, attribution_page, attribution_title
from causalzoo.queries.text.display import Page, Printed


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(Printed):
    """The candidates, with the most promising repair first.

    `correlations_from` is "log" or "model". `logged` counts all the runs of a log, failed or not.
    `unsearched` names the variables that have one value only in the model, and no named repair.
    """

    failure: str
    found: Mapping[str, Repair]
    correlations: Mapping[str, float]
    correlations_from: str
    logged: int | None
    unsearched: tuple[str, ...]

    @property
    def ranking(self) -> list[str]:
        """By the chance that a repair would have prevented the failure."""
        return list(self.found)

    @property
    def correlation_ranking(self) -> list[str]:
        """By correlation with failure. A variable whose correlation is undefined has no place in it."""
        defined = [name for name, size in self.correlations.items() if not math.isnan(size)]
        return sorted(defined, key=lambda name: -self.correlations[name])

    @property
    def repairs(self) -> dict[str, Any]:
        """Each variable's best `do` value."""
        return {name: repair.value for name, repair in self.found.items()}

    @property
    def answers(self) -> dict[str, Answer]:
        """The answer behind each chance, with a row for each failed run. State 1 means prevented."""
        return {name: repair.answer for name, repair in self.found.items()}

    @property
    def method(self) -> str:
        return "exact" if all(one.figures.method == "exact" for one in self.found.values()) else "sample"

    @cached_property
    def coupling(self) -> dict[str, str]:
        """The coupling assumed for each variable whose noise some repair carries into another world."""
        return dict(pair for one in self.found.values() for pair in one.figures.couplings.items())

    @cached_property
    def table(self) -> Any:
        """A DataFrame by variable: repair, chance, stderr, correlation and correlation_rank."""
        import pandas as pd

        index, found = pd.Index(self.ranking, name="variable"), self.found.values()
        return pd.DataFrame(
            {
                "repair": pd.Series([repair.value for repair in found], index, object),
                "chance": [repair.chance for repair in found],
                "stderr": [repair.stderr for repair in found],
                "correlation": [self.correlations[name] for name in index],
                "correlation_rank": pd.Series(self.places, dtype="Int64"),
            },
            index,
        )

    @cached_property
    def runs(self) -> Any:
        """A DataFrame of each failed run's chance under each variable's repair."""
        import pandas as pd

        columns = {name: repair.figures.chances for name, repair in self.found.items()}
        return pd.DataFrame(columns, self.first.asked.evidence.index, copy=True)

    @watched
    def interval(self, level: float = 0.95) -> Any:
        """On a fitted model, a DataFrame of each chance's `lower` and `upper` end under the repair found."""
        import pandas as pd

        ends = [repair.interval(level) for repair in self.found.values()]
        return pd.DataFrame(ends, self.table.index, ["lower", "upper"])

    def plot(self, ax: Any = None) -> Any:
        """Draw both rankings on `ax`, or on new axes, and return the axes."""
        from causalzoo.gallery.figures.attribution import draw_attribution

        return draw_attribution(self, ax)

    @property
    def first(self) -> Answer:
        return next(iter(self.found.values())).answer

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.correlation_ranking, start=1)}

    @property
    def title(self) -> str:
        return attribution_title(self)

    @property
    def notes(self) -> list[str]:
        """What the numbers rest on, in sentences."""
        return attribution_notes(self)

    def page(self) -> Page:
        return attribution_page(self)
