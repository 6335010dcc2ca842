"""The filter and the split."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from fairloop.core.config.read_options import FilterOptions, SplitOptions
from fairloop.core.dataset import Artists, Catalogue, Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.system.streams import stream


def _only(matrix: csr_matrix, entries: np.ndarray) -> csr_matrix:
    kept = np.flatnonzero(entries)
    indptr = np.searchsorted(kept, matrix.indptr)
    return csr_matrix((matrix.data.take(kept), matrix.indices.take(kept), indptr), shape=matrix.shape)


def women_against_men(data: Dataset) -> Dataset:
    """Promote women alone, and leave other genders unlabelled."""
    groups = data.groups
    women, men = (np.array(groups.names) == name for name in ("female", "male"))
    narrowed = replace(groups, promoted=women, labelled=women | men, promote=("female",))
    return replace(data, catalogue=replace(data.catalogue, groups=narrowed))


def filtered(data: Dataset, options: FilterOptions, seed: int) -> Dataset:
    """One pass: items with enough listeners, then listeners with enough of those items, then a sample."""
    assert data.plays is not None
    plays, counts = data.plays, dict(data.counts)
    lengths = np.diff(plays.indptr)
    kept = np.ones(plays.nnz, bool)

    def keep(entries: np.ndarray, reason: str, option: str) -> None:
        if lost := int(np.count_nonzero(kept & ~entries)):
            counts[f"pairs left out: {reason}"] = lost
            np.logical_and(kept, entries, out=kept)
        if not kept.any():
            raise FairloopError(
                f"Nothing is left after the filter: the last {lost:,} pairs went as {reason}. {option}."
            )

    if options.labelled_only:
        keep(data.groups.item_labelled[plays.indices], "unlabelled items", "Leave out --labelled-only")
    common = plays.getnnz(axis=0) >= options.min_item_users
    keep(common[plays.indices], f"items with under {options.min_item_users} listeners", "Lower --min-item-users")
    users = _only(plays, kept).getnnz(axis=1) >= max(1, options.min_user_items)
    keep(np.repeat(users, lengths), f"listeners with under {options.min_user_items} items", "Lower --min-user-items")
    if options.sample_users and options.sample_users < users.sum():
        users[stream(seed, "sample").permutation(np.flatnonzero(users))[options.sample_users :]] = False
        keep(np.repeat(users, lengths), "listeners outside the sample", "Raise --sample-users")
    plays = _only(plays, kept)
    items = plays.getnnz(axis=0) > 0
    if not data.groups.item_labelled[items].any():
        raise FairloopError("No labelled item is left after the filter. Lower --min-item-users, or add labels.")
    indices = (np.cumsum(items, dtype=np.int32) - 1)[plays.indices]
    indptr = np.append(plays.indptr[:-1][users], plays.nnz)
    return replace(
        data,
        users=data.users.keep(users),
        catalogue=with_items(data.catalogue, items),
        plays=csr_matrix((plays.data, indices, indptr), shape=(users.sum(), items.sum())),
        times=None if data.times is None else data.times[kept],
        counts=counts,
    )


def with_items(catalogue: Catalogue, items: np.ndarray) -> Catalogue:
    credits, artists = catalogue.credited[items], catalogue.artists
    kept = credits.getnnz(axis=0) > 0
    mask = pa.array(kept)
    return replace(
        catalogue,
        items=catalogue.items.keep(items),
        groups=catalogue.groups.with_labels(catalogue.groups.label_codes[items]),
        artists=Artists(
            artists.ids.keep(kept),
            artists.names.filter(mask),
            artists.mbids.filter(mask),
            artists.codes[kept],
            artists.missing[kept],
            artists.not_found[kept],
        ),
        credited=credits[:, kept],
        missing=catalogue.missing[items],
        further={name: attribute.of_items(items) for name, attribute in catalogue.further.items()},
    )


def split(
    plays: csr_matrix, times: np.ndarray | None, options: SplitOptions, rng: np.random.Generator
) -> tuple[csr_matrix, csr_matrix, np.ndarray | None]:
    """Hold out round(share * n) of a listener's n items, but never all. Also gives the training times."""
    lengths = np.diff(plays.indptr)
    staying = np.maximum(1, lengths - np.rint(options.test_share * lengths).astype(int))
    rows = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
    order = np.argsort(rows << 32 | rng.integers(0, 1 << 32, plays.nnz), kind="stable")
    if options.split == "temporal":
        assert times is not None
        order = order[np.lexsort((times[order], rows))]  # equal times keep their random order
    training = np.empty(plays.nnz, bool)
    training[order] = np.arange(plays.nnz) < np.repeat(plays.indptr[:-1] + staying, lengths)
    return _only(plays, training), _only(plays, ~training), None if times is None else times[training]
