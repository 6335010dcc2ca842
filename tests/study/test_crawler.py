import numpy as np
import pandas as pd
import pytest

import fairloop


@pytest.mark.parametrize(("its_lists", "noted"), [(20, False), (200, True)])
def test_a_listener_with_a_large_part_of_the_lists_is_pointed_out(its_lists, noted):
    users = np.append(np.arange(1, 1001), np.zeros(its_lists, int))
    log = pd.DataFrame(
        {"user": users, "request": np.arange(len(users)), "item": np.where(users % 3, "m", "w"), "rank": 1}
    )
    labels = pd.DataFrame({"item": ["w", "m"], "gender": ["female", "male"]})
    result = fairloop.audit(recs=log, labels=labels, list_id="request", strategy=(), frontier=False)
    assert ("One listener has at least a twentieth" in result.summary) == noted
