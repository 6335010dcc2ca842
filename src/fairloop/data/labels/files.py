"""Several label files side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairloop.core.config.given import LabelInput
from fairloop.core.errors import FairloopError
from fairloop.data.labels.reading import Labels
from fairloop.data.spellings import Spellings

NO_LABEL = -1


@dataclass(frozen=True, eq=False)
class LabelFile:
    source: LabelInput
    number: int  # its place among the files given
    labels: Labels  # of one attribute
    keys: list[str]  # the fields that it may be joined by
    of_artists: bool  # whether those name artists, rather than the items


class LabelColumn:
    """One attribute, in all the files that hold it. A later file wins wherever its cell is not blank."""

    def __init__(self, files: Sequence[LabelFile], mapped: bool) -> None:
        self.files, self.of_artists = files, files[0].of_artists
        if mapped and (other := next((file for file in files if file.of_artists != self.of_artists), None)):
            raise FairloopError(
                f"Of {files[0].labels.reading.name} and {other.labels.reading.name}, one labels tracks and the other "
                "artists. Give one attribute for one of the two."
            )
        rows: Counter[str] = Counter()
        for file in files:
            rows.update(dict(zip(file.labels.names, np.bincount(file.labels.codes).tolist(), strict=True)))
        spelled = Spellings().commonest(rows)
        self.names = sorted(set(spelled.values()) - {""})
        numbers = {name: code for code, name in enumerate(self.names)}
        # For each file, the place in `names` of each row's label.
        self._codes = [
            np.array([numbers.get(spelled[name], NO_LABEL) for name in file.labels.names])[file.labels.codes]
            for file in files
        ]

    def codes(self, rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """From some ids' rows in each file, their places in `names`, and whether they are known to have no label."""
        codes, settled = np.full(len(rows[0]), NO_LABEL), np.zeros(len(rows[0]), bool)
        for file, file_codes, file_rows in zip(self.files, self._codes, rows, strict=True):
            stated = np.flatnonzero(file_rows >= 0)
            stated = stated[file.labels.stated[file_rows[stated]]]
            codes[stated], settled[stated] = file_codes[file_rows[stated]], file.labels.settled[file_rows[stated]]
        return codes, settled

    def not_found(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        """From the same, whether any file says so."""
        pairs = zip(self.files, rows, strict=True)
        return np.any(
            [np.append(file.labels.not_found, False)[np.maximum(file_labels, -1)] for file, file_labels in pairs],
            axis=0,
        )

    def code(self, rows: Sequence[int]) -> tuple[int, bool]:
        """The same for one id, which a service must find in a microsecond."""
        for file, file_codes, row in reversed(list(zip(self.files, self._codes, rows, strict=True))):
            if row >= 0 and file.labels.stated[row]:
                return int(file_codes[row]), bool(file.labels.settled[row])
        return NO_LABEL, False
