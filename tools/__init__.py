"""Code for maintainers. It is never installed, and runs from the root of a checkout."""
