"""The daemon and scripted agents behind `watchd demo`."""
