"""Pages of plots, from saved files."""
