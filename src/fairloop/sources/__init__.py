"""The network: public data sets and MusicBrainz."""
