"""The two statecharts, and the machine and the supervisor that run them."""
