"""`target` and `spread`: meeting goals by adding offsets to the scores.

`rule` is what gets stored and applied, `target` and `spread` fit it with the `solver`, and `promise` holds a stored one
to its goals. docs/architecture.md explains the words that they share.
"""
