"""Runs exported programs on the engine and on a real device, and judges where they differ."""
