"""All that touches the agent's host. It takes orders, returns results, and decides nothing."""
