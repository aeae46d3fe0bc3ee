"""Tasks whose stimulus is fixed in advance, a file each."""
