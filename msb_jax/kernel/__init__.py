"""`GibbsNUTS`: the moves of `inference.moves`, fitted to any NumPyro model."""
