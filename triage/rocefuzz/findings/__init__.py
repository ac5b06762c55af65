"""Stored buckets, their states and mutes, and minimizing or bisecting one of them."""
