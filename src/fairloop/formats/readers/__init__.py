"""A reader for each format. All give a `Sheet`: a header, and the rows below it."""
