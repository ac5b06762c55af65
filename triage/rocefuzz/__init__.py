"""The `rocefuzz` command: runs the fuzz targets and turns what they find into buckets."""

__version__ = "0.2.0"
