"""The servers that the lab starts: Redis, the latency proxy and the HTTP server."""
