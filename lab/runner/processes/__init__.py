"""The supervisor, the workers, and the monitoring and termination of their processes."""
