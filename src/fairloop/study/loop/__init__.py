"""Round after round: what listeners play, and what a loop carries on. Start at `driver`."""
