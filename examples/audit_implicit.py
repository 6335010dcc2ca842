"""Audit lists that were made elsewhere, here by the implicit library."""

import numpy as np
import pandas as pd
from implicit.cpu.bpr import BayesianPersonalizedRanking

import fairloop

data = fairloop.generate(1000, 500, 20_000)
model = BayesianPersonalizedRanking(factors=32, iterations=200, random_state=0)
model.fit(data.plays, show_progress=False)

users = np.arange(data.plays.shape[0])
items, scores = model.recommend(users, data.plays, N=100)
lists = pd.DataFrame({"user": users.repeat(100), "item": items.ravel(), "score": scores.ravel()})

result = fairloop.audit(data.plays_table(), labels=data.labels_table(), recs={"bpr": lists})
print("On generated data:", result.summary, sep="\n")
