"""`Forbid` and `Redact`: regular expressions over a text whose end has not come."""
