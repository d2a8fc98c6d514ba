"""What tests, measurements and benchmarks share."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
