"""Which features carry the information: sensitivity maps, and selection by them."""
