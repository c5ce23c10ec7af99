"""A world of workers on other hosts, with a faulty network between them and the daemon."""
