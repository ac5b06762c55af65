"""The device that `rocefuzz exec` gives to programs."""
