"""What a rule would give each bound."""

from functools import partial

import numpy as np

from fairloop.core.block import END
from fairloop.goals.bounds import Bounds
from fairloop.goals.judgement import ByList, Evidence, Share
from fairloop.strategies.offered import Offered
from fairloop.strategies.reranking import Reranking
from fairloop.strategies.rules import Rule


def shares_under(rule: Rule, bounds: Bounds, offered: Offered) -> list[Share]:
    by_list = ByList.joined(offered.map(partial(_by_list, rule, bounds)))
    return Evidence.of(by_list, len(bounds.bounds)).shares(offered.context.terms(bounds))


def _by_list(rule: Rule, bounds: Bounds, lists: Reranking) -> ByList:
    context = lists.context
    items = np.take_along_axis(lists.block.items, rule.reorder(lists, context.shown).order, 1)
    if (unserved := lists.block.unserved(items.shape[1])) is not None:
        items[unserved] = END
    return ByList.of(
        context.terms(bounds), lists.block, items, context.place_weights.of_lists(lists.block.cells, items.shape[1])
    )
