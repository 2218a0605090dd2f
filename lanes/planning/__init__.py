"""Pure planning: the arithmetic, the simulation, admission and sizing."""
