"""Tools for finding out what is wrong: the probes, and the Recorder for your own loop."""
