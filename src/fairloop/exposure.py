"""Exposure: the attention that the places of some lists give to whatever fills them."""

import numpy as np

from fairloop.jit import kernel


def exposure(codes: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The summed weight of the places that hold each of `count` codes.

    `codes` is lists by places. A code may stand for an item, an artist or a group; a negative one is an empty place.
    `weights` is lists by places too, or one row for all.
    """
    return exposure_by_row(codes, weights, count, np.zeros(len(codes), np.int32), 1)[0]


def exposure_by_row(
    codes: np.ndarray, weights: np.ndarray, count: int, row_of_list: np.ndarray, rows: int
) -> np.ndarray:
    """The same, as rows by codes. A row may stand for a list, a listener or a segment."""
    sums = np.zeros((rows, count))
    _add_exposure(codes, np.atleast_2d(weights), row_of_list, sums)
    return sums


@kernel
def _add_exposure(codes: np.ndarray, weights: np.ndarray, row_of_list: np.ndarray, sums: np.ndarray) -> None:
    for number in range(len(codes)):
        row, weighed = np.uint32(row_of_list[number]), np.uint64(min(number, len(weights) - 1))
        for place in range(codes.shape[1]):
            if codes[number, place] >= 0:
                sums[row, np.uint32(codes[number, place])] += weights[weighed, place]
