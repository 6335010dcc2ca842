"""The sentences under "What to do"."""

from fairloop.core.groups import PROMOTED
from fairloop.report.facts import findings, picks
from fairloop.report.facts.picks import Labelling, Pick
from fairloop.report.facts.results import Results, capital, give_or_take, percent, points, signed, whole_percent
from fairloop.report.words.glossary import explained

COST_OF = {"expected_clicks": "expected clicks", "ndcg": "held-out accuracy", "score_loss": "the lists' score"}


def advice(results: Results, pick: Pick, labelling: Labelling | None) -> str:
    verdict, strategy, cheapest = pick
    if verdict == "no goal":
        return f"No goal was set. {_prices(results)}".strip()
    goal, several = _goal(results), len(results.record.goals) > 1
    is_, them = ("are", "them") if several else ("is", "it")
    now = f"{capital(goal)} {is_} {picks.verdict_of(results, 'none')}."
    if verdict == "met":
        return f"Nothing needs doing: {goal} {is_} already met."
    if labelling and verdict == "label first":
        return f"{now} Too much is unlabelled. {labelling_step(results, labelling)}"
    if verdict == "open":
        step = labelling_step(results, labelling) if labelling else _why_it_stays_open(results)
        if not strategy or findings.lacking(results, strategy) > 1e-9:
            return f"{now} Missing labels decide what can be reached. {step}"
        return f"{now} Whether {strategy} reaches {them} for all artists is open. {_cost(results, strategy)} {step}"
    on_a_log = holds_no_candidates(results)
    if verdict == "none tried":
        return f"The lists miss {goal}. No strategy was tried."
    if strategy is None:
        return f"No strategy gets nearer {goal}: the lists hold no such candidates. Offer longer ones."
    what, cost = f"{strategy} ({explained(results, strategy).brief})", _cost(results, strategy)
    if verdict == "closest":
        rest = "These lists hold only what was shown: audit candidates." if on_a_log else cost
        return f"No strategy reaches {goal}. {what} comes closest{_at(results, strategy)}. {rest}"
    if verdict == "overshoots":
        return f"{what} overshoots {goal}{_at(results, strategy)}. {cost} The strategy target would aim just at {them}."
    if verdict == "near":
        short = max(0.001, findings.lacking(results, strategy))
        return f"{what} is {points(short)} points short of {goal}{_caveat(results, ' ')}, which it tolerates. {cost}"
    why = f"It reaches {goal}, about as cheaply as any." if cheapest else f"It is the cheapest to reach {goal}."
    why = why if len(picks.reaching(results)) > 1 else f"It reaches {goal}."
    return f"Take {what}. {why} {cost}{' Fit and price it on candidates.' if on_a_log else ''}"


def holds_no_candidates(results: Results) -> bool:
    """Whether these are lists as they were shown, on which offsets would come out far too large."""
    longest = results.outcomes("none", 0)[0].longest or results.deepest
    supplied = results.model not in results.settings.model
    return supplied and (longest <= results.shown or bool(dict(results.settings).get("clicks")))


def labelling_step(results: Results, step: Labelling) -> str:
    if step.file == "artist-exposure.csv":
        return f"Add the {step.attribute} of the most exposed artists in {step.file} to the labels."
    if step.file == "to-label.csv":
        return f"Label the {f'first {_rows(step.rows)}' if step.rows else 'top'} of {step.file}, and audit again."
    rows = f"the {_rows(step.rows, 'blank ')} of " if step.rows and results.sampled else ""
    return f"Fill in {rows}{step.file}, and audit again."


def _why_it_stays_open(results: Results) -> str:
    if (in_vain := picks.not_found(results)) > 0:
        return f"More labelling cannot settle it: artists not found hold {whole_percent(in_vain)}. Aim with a margin."
    if any(goal.share is None for goal in results.record.goals):
        return "The histories lack labels: label the most played in to-label.csv, or give a number."
    return "More labelling cannot settle it. Aim with a margin."


def _rows(count: int, kind: str = "") -> str:
    return f"{count:,} {kind}rows" if count > 1 else f"{kind}row"


def _goal(results: Results) -> str:
    first, *more = results.record.goals
    if more or not first.is_plain_floor:
        return "the goals" if more else f"the goal {first.text}"
    [(group, wanted)] = findings.floors_of(results).items()
    is_lead = results.members(group) == results.members(results.lead)
    whose = "" if is_lead else f" for {'promoted artists' if group == PROMOTED else group}"
    return f"the {100 * wanted:.3g}% goal{whose}"


def _at(results: Results, strategy: str) -> str:
    """The share that a strategy gives, where the run has a single bound."""
    first, *more = results.record.goals
    rows = findings.goal_rows(results, strategy)
    if more or len(rows) != 1 or (value := rows[0].value) is None:
        return ""
    close = first.share is not None and abs(value - first.share) < 0.01
    return f", {percent(value) if close else whole_percent(value)}"


def _caveat(results: Results, before: str) -> str:
    return before + results.among if results.missing > 0 else ""


def _cost(results: Results, strategy: str) -> str:
    if not (priced := findings.cost_of(results, strategy)):
        return "Its cost was not measured."
    metric, cost = priced
    if metric == "score_loss":
        return f"It gives up {percent(cost.value)} of {COST_OF[metric]}."
    if not cost.sign:
        return signed(f"Its change in {COST_OF[metric]}, {-cost.value:+.1%}{give_or_take(cost)}, is within the noise.")
    verb = ("fall" if cost.sign > 0 else "rise") + ("s" if metric == "ndcg" else "")
    return f"{capital(COST_OF[metric])} {verb} {percent(abs(cost.value))}{give_or_take(cost)}."


def _prices(results: Results) -> str:
    """Of parity and of the listeners' own share, neither of which is recommended."""
    others = any(results.groups[name].items for name in results.members(PROMOTED) if name != results.lead)
    parity = "parity for promoted artists" if others and results.lead != PROMOTED else "parity"
    # A label sample says nothing of the histories.
    own_share = "listeners' own share, among labelled artists," if results.sampled else "listeners' own share"
    names, clauses, unit = {"parity": parity, "history": own_share}, [], ""
    for name, price in findings.reference_prices(results).items():
        if price is None:
            clauses.append(f"{names[name]} is out of reach{' by reordering' * holds_no_candidates(results)}")
        elif not price[1].value:
            clauses.append(f"{names[name]} costs nothing")
        elif price[0] != "score_loss" and price[1].sign <= 0:
            clauses.append(f"{names[name]} costs no measurable {COST_OF[price[0]]}")
        else:
            of_what, unit = (f" of {COST_OF[price[0]]}" if price[0] != unit else ""), price[0]
            clauses.append(f"{names[name]} costs {percent(price[1].value)}{of_what}")
    caveat = _caveat(results, "")
    return capital(f"{caveat}{', ' if caveat else ''}{'; '.join(clauses)}. ") if clauses else ""
