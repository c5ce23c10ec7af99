"""From a verdict to incidents, actions and notices. Decisions are returned as data; a worker performs them."""
