"""The canonical vocabulary: what every dialect is read into and written from."""
