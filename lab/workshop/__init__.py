"""The exercises and their checker. Workers import this package, so it must import nothing."""
