"""What ci/conformance runs."""
