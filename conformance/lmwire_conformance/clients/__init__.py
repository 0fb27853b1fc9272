"""`lmwire conform --client`: any client library, as a black box, against a server on loopback."""
