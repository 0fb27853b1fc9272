"""The guards: checks and redactions that content must pass before it is released."""
