"""Named parameters, their domains and their constraints: what families and structures are made of."""
