"""Starting fuzz targets, replaying inputs on them, and reading how they ended."""
