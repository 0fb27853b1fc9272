"""The gate: text leaves only after it has passed."""
