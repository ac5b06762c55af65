"""The code behind ci/bench, ci/canaries and ci/conformance. Each has a package here."""
