"""What every dialect uses to change a client's body in its own dialect, and no more of it."""
