"""A world in which agents share directories, process ids and run ids, night after night."""
