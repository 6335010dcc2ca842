"""What a user can set or plug in: the options of each command, and the specs of components."""
