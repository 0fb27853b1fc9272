"""Several attempts behind one stream: retries, fallbacks, repair and deadlines."""
