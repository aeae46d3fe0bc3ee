"""What to run: specs, plans, protocol files, seeds, and resolving a plan into blocks."""
