"""The canary benchmark behind ci/canaries."""
