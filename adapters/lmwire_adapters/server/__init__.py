"""What drives the relay: the gateway, the replay server and the httpx transport."""
