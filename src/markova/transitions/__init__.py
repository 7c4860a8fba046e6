"""How the chain moves. One structure a file."""
