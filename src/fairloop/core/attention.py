"""How much attention each place of a list gets. Every measure of exposure takes its weights from here."""

from typing import Literal

import numpy as np

from fairloop.core.options import Options


def log_discount(length: int) -> np.ndarray:
    """1 / log2(r + 2) for each place r, from 0. nDCG always goes by this, whatever the attention is."""
    return 1 / np.log2(np.arange(length) + 2.0)


class Attention(Options):
    """A policy stores it, since its goals are shares of this attention."""

    curve: Literal["log"] = "log"

    def weights(self, length: int) -> np.ndarray:
        return log_discount(length)


LOG_ATTENTION = Attention()
