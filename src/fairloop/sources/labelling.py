"""From MusicBrainz's artists to labels. Nothing is guessed: what is not stated stays blank."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fairloop.core.names import MBID, NO_MBID
from fairloop.data.labels.genders import BAND, band_label, gender_of
from fairloop.sources.musicbrainz import Artist, Directory


@dataclass(frozen=True)
class Entry:
    """One row of a labels file. `source` says where the gender came from, or why there is none."""

    artist: str
    name: str = ""
    mbid: str = ""
    gender: str = ""
    source: str = ""
    chance: str = ""  # of a label sample


def label(entries: Sequence[Entry], directory: Directory, by_name: bool, bands: bool) -> list[Entry]:
    written = {entry.artist: entry.mbid.strip().lower() for entry in entries}
    mbids = {artist: mbid for artist, mbid in written.items() if re.fullmatch(MBID, mbid) and mbid != NO_MBID}
    named = directory.by_name(
        sorted({entry.name for entry in entries if by_name and entry.name and entry.artist not in mbids})
    )
    single = {matches[0].mbid: matches[0] for matches in named.values() if len(matches) == 1}
    wanted = [*mbids.values(), *(mbid for mbid, artist in single.items() if bands and artist.is_band)]
    artists = single | directory.by_id(list(dict.fromkeys(wanted)), bands)
    people = directory.by_id(
        sorted({member for artist in artists.values() if bands and artist.is_band for member in artist.members or ()})
    )

    def labelled(entry: Entry) -> Entry:
        if entry.artist in mbids:
            artist, source = artists.get(mbids[entry.artist]), "musicbrainz id"
        elif entry.name not in named:
            return replace(entry, source="no id")
        elif len(matches := named[entry.name]) > 1:
            return replace(entry, source="ambiguous name")
        else:
            artist, source = artists[matches[0].mbid] if matches else None, "musicbrainz name"
        if artist is None:
            return replace(entry, source="not found")
        gender = "" if artist.is_band else artist.gender
        if artist.is_band:
            gender, source = (_of_members(artist, people), f"{source}, members") if bands else (BAND, f"{source}, band")
        return replace(entry, name=entry.name or artist.name, mbid=artist.mbid, gender=gender, source=source)

    return [labelled(entry) for entry in entries]


def _of_members(band: Artist, people: Mapping[str, Artist]) -> str:
    """Past members count too."""
    genders = (gender_of(people[member].gender) or "" if member in people else "" for member in band.members or ())
    return band_label(Counter(genders))
