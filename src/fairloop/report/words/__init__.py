"""The sentences. Start at `answers`."""
