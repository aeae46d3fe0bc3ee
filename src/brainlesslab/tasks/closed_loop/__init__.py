"""Tasks whose input depends on the effectors, a file each."""
