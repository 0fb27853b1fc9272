"""From a client's HTTP request to a Request: what all dialects share (MAP-12).

Only `results` is imported with lmwire. The rest loads when the first request is read.
"""
