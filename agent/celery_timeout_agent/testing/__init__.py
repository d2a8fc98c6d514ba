"""The parts of the `celery_lab` fixture that run in the test process."""
