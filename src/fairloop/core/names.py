"""When two spellings are one name, or one id."""

import re
import unicodedata
from collections.abc import Sequence

MBID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
NO_MBID = "00000000-0000-0000-0000-000000000000"  # which some players send in place of none
# What stands in a credit for no particular artist, with MusicBrainz's ids for the first two.
NOBODY = (
    *("various artists", "[unknown]", "[no artist]", "[anonymous]", "[traditional]", "unknown artist"),
    *("89ad4ac3-39f7-470e-963a-56509c546377", "125ec42a-7229-4250-afc5-e057484327fe"),
)
FEATURING = r"(?i) [(\[]?(?:feat\.?|ft\.?|featuring) "
BETWEEN_ARTISTS = rf"{FEATURING}|, | (?:&|and|x|with|vs\.?|/) |; "
POINT_ZERO = r"^(-?\d+)\.0$"  # a whole number that was written as a float

TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc\u00b4`", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff\u00ad", "")
)
is_mbid = re.compile(MBID).match


def folded(name: str) -> str:
    """The same for names that differ only in letter case, Unicode form, spacing, or the shape of quotes and dashes."""
    name = name.replace("`", "'") if name.isascii() else unicodedata.normalize("NFKC", name.translate(TYPOGRAPHY))
    return " ".join(name.casefold().split())


def first_few(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """For a sentence, as in "a, b, and 3 more"."""
    return separator.join([*names[:most], f"and {len(names) - most:,} more"] if len(names) > most else names)
