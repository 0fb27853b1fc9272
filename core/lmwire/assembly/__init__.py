"""From canonical events to a Response."""
