"""The two papers' published figures and claims, beside ours."""
