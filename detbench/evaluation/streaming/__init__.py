"""Incremental scoring: batch by batch in a training loop, or shard by shard on a cluster."""
