"""Two engines on one timeline: one skips judgements and lets finished runs rest, and the other does neither."""
