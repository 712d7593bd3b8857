"""Dataset readers and metrics, in the graph vocabulary of `hoi_perception`."""
