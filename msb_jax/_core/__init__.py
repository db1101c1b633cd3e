"""Private building blocks of the samplers."""
