"""How the ranking of a failure's causes reads."""

from collections.abc import Mapping
from typing import Any

from causalzoo.inference.fit_record import is_fitted
from causalzoo.queries.text.answers import cohort_notes
from causalzoo.queries.text.display import Page, label_text, method_text
from causalzoo.queries.text.fits import caveats_without_spans
from causalzoo.queries.text.phrases import assumed_couplings, listed
from causalzoo.scm.policy import Policy, Under

_MOST_LINES = 40


def attribution_title(result: Any) -> str:
    return f"What would have prevented {result.failure}?"


def attribution_notes(result: Any) -> list[str]:
    """What the numbers rest on, in sentences."""
    error = max(repair.stderr for repair in result.found.values())
    model = result.first.asked.model
    sentences = [method_text(model, result.method, error)]
    if result.logged is not None:
        sentences.append(f"Averaged over the failed runs among {result.logged:,}.")
        sentences += cohort_notes(result.first)
    sentences.append(f"Correlations are sizes, from 0 to 1, and come from the {result.correlations_from}.")
    if len(result.correlation_ranking) < len(result.found):
        sentences.append("A correlation is undefined where a variable or the outcome is never seen to vary.")
    if result.unsearched:
        sentences.append(f"No other value is known for {listed(result.unsearched)}: name one in repairs=.")
    sentences += assumed_couplings(result.coupling)
    if is_fitted(model):
        sentences.append(f"See .interval() for uncertainty. The rest concerns {result.ranking[0]}.")
    return sentences + caveats_without_spans(result.first)


def attribution_page(result: Any) -> Page:
    rows = [["", "repair", "chance", "correlation", "its rank"]]
    for name, repair in list(result.found.items())[:_MOST_LINES]:
        size = f"{result.correlations[name]:.4f}" if name in result.places else "undefined"
        rows.append(
            [name, repair_text(repair), f"{repair.chance:.4f}", size, str(result.places.get(name, ""))]
        )
    hidden = len(result.found) - _MOST_LINES
    rows += [[f"and {hidden:,} more in .table", "", "", "", ""]] * (hidden > 0)
    return result.title, rows, result.notes


def repair_text(repair: Any) -> str:
    if repair.tried > 1 and not repair.chance:
        return "none helps"
    return "by policy" if isinstance(repair.value, Policy | Under | Mapping) else label_text(repair.value)
