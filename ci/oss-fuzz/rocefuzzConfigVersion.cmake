# The project's Dockerfile has chosen the checkout, so it serves whichever version is asked for.
set(PACKAGE_VERSION_COMPATIBLE TRUE)
