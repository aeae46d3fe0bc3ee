"""Table printing, progress bars and plot primitives."""
