"""The dataset, and a reader for each format of file."""
