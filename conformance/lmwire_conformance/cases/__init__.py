"""What the checks are made from: cases, the bytes of each wire, and the comparing of values."""
