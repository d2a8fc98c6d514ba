"""The version of the lab, which must equal that of its agent."""

VERSION = "0.3.0"
