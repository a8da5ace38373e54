"""ICU-Sepsis: an MDP that Choudhary, Gupta and Thomas estimated from the MIMIC-III records."""

from dataclasses import dataclass

import pandas as pd

from causalzoo.formats.icu_sepsis import read_icu_sepsis
from causalzoo.inference.planning.processes.records import MDP
from causalzoo.progress import watched
from causalzoo.queries.processes.build import mdp


@dataclass(frozen=True, eq=False, repr=False)
class ICUSepsis(MDP):
    """716 states and 25 actions. Reaching `SURVIVED` pays 1, so a value is a chance of survival."""

    clinicians: pd.DataFrame  # P(action | state) in the records; all 0 once the stay is over

    DIED = 713
    SURVIVED = 714
    ENDED = 715  # the absorbing state that follows both


@watched
def icu_sepsis() -> ICUSepsis:
    """The ICU-Sepsis MDP, with the clinicians' policy as `.clinicians`. It needs the extra `icu`."""
    data = read_icu_sepsis()
    process = mdp(data.transitions, data.rewards, data.start, 1.0)
    clinicians = pd.DataFrame(data.clinicians).rename_axis(index="state", columns="action")
    return ICUSepsis(**vars(process), clinicians=clinicians)
