"""Carries the provider's own frames beside the events, for `verbatim`.

Each frame follows the events that were read from it, as a `FrameDelta`. So whatever the vocabulary
has no word for is kept, at any depth, and a writer of that dialect has only to send the frames on.
Frames that say the answer is over wait until it is known to be whole (`frames.py`). If a stage can
hold or rewrite content, a frame also waits until its content has been released (`waiting.py`), and
is then filled with what was released (`refill.py`, `placing.py`, `content.py`). All else in it is
searched (`scrub.py`).
"""
