"""Goals: bounds on a group's share of exposure, where they apply, and whether some lists meet them."""
