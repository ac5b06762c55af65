"""Packet captures: checking them by the wire rules, and turning them into programs."""
