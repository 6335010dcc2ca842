"""Your own model: anything whose fit(plays) returns something that scores listeners against items."""

import numpy as np

import fairloop


class CoListening:
    """Scores an item by how often it is played beside the listener's own items."""

    def __init__(self, damping=0.5):
        self.damping = damping

    def fit(self, plays):
        self.heard = plays.sign()
        weights = np.maximum(1, self.heard.getnnz(axis=0)) ** -self.damping
        self.together = (self.heard.T @ self.heard).multiply(weights).tocsc()
        return self

    def scores(self, users, items):
        return (self.heard[users] @ self.together[:, items]).toarray()


if __name__ == "__main__":
    data = fairloop.generate(1000, 500, 20_000)
    result = fairloop.audit(data.plays_table(), labels=data.labels_table(), model=CoListening())
    print("On generated data:", result.summary, sep="\n")
