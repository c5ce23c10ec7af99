"""`watchd run`: starts a command, has its run judged, and exits accordingly."""
