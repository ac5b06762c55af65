"""What every package uses: messages, errors, files, the layout of a build and the schema."""
