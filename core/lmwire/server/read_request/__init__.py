"""From a client's HTTP request to a Request: what all dialects share (MAP-12).

Only `results` and `problems` are imported with lmwire. The rest loads when a request is read.
"""
