"""The running service: commits decisions, then performs them."""
