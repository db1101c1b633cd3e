"""`DPMixture`, and the steps between a table and its clusters."""
