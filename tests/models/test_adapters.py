import numpy as np
import pytest
from scipy.sparse import csr_matrix

import fairloop
from fairloop.models.scorers import Factors


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["cosine", "tfidf", "bm25"])
def test_the_neighbour_models_of_implicit_fit_without_a_warning(small, name):
    assert len(fairloop.recommend(small["plays"], labels=small["labels"], model=f"implicit:{name}").lists) == 3000


class OnTheCard:
    """As implicit's GPU models: NumPy cannot read the factors until they are brought back."""

    __module__ = "implicit.gpu.als"
    user_factors = item_factors = object()

    def fit(self, plays: csr_matrix, show_progress):
        self.shape = plays.shape

    def to_cpu(self):
        return Factors(np.ones((self.shape[0], 1), "f4"), np.arange(self.shape[1], dtype="f4")[:, None])


def test_a_gpu_model_of_implicit_is_listed_from_its_cpu_copy(small):
    lists = fairloop.recommend(small["plays"], labels=small["labels"], model=OnTheCard(), exclude="none", n=1).lists
    assert set(lists["item"]) == {"99"}  # the last id, as text
