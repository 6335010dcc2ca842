"""Genders as people write them: of one artist, or of each member of a band."""

import re
from collections import Counter
from collections.abc import Mapping

SPELLINGS = {
    "female": "female f woman women w fem feminine transwoman transgenderwoman transfemale transgenderfemale ciswoman "
    "cisgenderwoman cisfemale cisgenderfemale",
    "male": "male m man men masculine transman transgenderman transmale transgendermale cisman cisgenderman cismale "
    "cisgendermale",
    "non-binary": "nonbinary nb enby genderfluid genderqueer agender",
    "other": "other",
    "mixed": "mixed mixedgender malefemale femalemale mf fm",
    "": "unknown notfound notapplicable unlabelled unlabeled unspecified na none null nan u band group",
}
_GENDERS = {spelling: gender for gender, spellings in SPELLINGS.items() for spelling in spellings.split()}
PUNCTUATION = "[\\s\\-_./?#\u2010-\u2015]"  # which a gender's spelling may hold
MIXED = "mixed"
BAND, NOT_APPLICABLE = "band", "not applicable"  # known to have no label
NOT_FOUND = "not found"  # still missing, but not to be asked for again
SETTLED = {"band": BAND, "group": BAND, "notapplicable": NOT_APPLICABLE}
BETWEEN_MEMBERS = "[;,|+&/]| and "
COUNT = "[=:] *([0-9]{1,4}) *$"  # of the members who have one gender
TO_TYPE = "female, male, non-binary, other, band, mixed, or a band's members as f;m;m"


def word(text: str) -> str:
    return re.sub(PUNCTUATION, "", text.casefold())


def gender_of(text: str) -> str | None:
    """One of the five genders, "" for unlabelled, or None for a spelling that only a guess could read."""
    return _GENDERS.get(word(text)) if word(text) else ""


def stated(text: str) -> str | None:
    """As `gender_of`, but it keeps that an artist is known to have no gender, and it reads a band's members."""
    if (whole := SETTLED.get(word(text)) or gender_of(text)) is not None:
        return whole
    members = _members(text)
    return band_label(members) if members else None


def _members(text: str) -> Counter[str] | None:
    """How many have each gender, from `f;m;m` or `female=1;male=2`. Those whose gender is unknown are under ""."""
    members = Counter[str]()
    for piece in filter(str.strip, re.split(BETWEEN_MEMBERS, text.casefold())):
        count, spelling = re.search(COUNT, piece), re.sub(COUNT, "", piece)
        if (gender := gender_of(spelling)) in (None, MIXED) or word(spelling) in SETTLED:
            return None
        members[str(gender)] += int(count[1]) if count else 1
    return +members


def band_label(members: Mapping[str, int]) -> str:
    """One gender takes every member's to be known. A mix takes two that differ, and counts only the known."""
    known = sorted(gender for gender in members if gender)
    if len(known) > 1:
        return ";".join(f"{gender}={members[gender]}" for gender in known)
    return known[0] if known and "" not in members else BAND


def mix_of(label: str) -> Counter[str] | None:
    """The members of a mixed band, from its label. `mixed` alone is one woman and one man."""
    return Counter(female=1, male=1) if label == MIXED else _members(label) if "=" in label else None
